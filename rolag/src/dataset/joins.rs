//! Steps that bring together the pairs of two datasets by key.

use super::Dataset;
use crate::dataset::shuffle::{self, Fallible, Joined, RightSide, Stream, reading_budget};
use crate::{Data, Key, TaskContext};

// The bounds are on the methods, because the compiler explains those with the trait's own message.
#[allow(clippy::type_complexity, reason = "an alias would hide what each step gives")]
impl<K, V> Dataset<(K, V)> {
    /// Each value with each of `other`'s that has the same key, in one of `partitions`. A key that
    /// only one side has gives nothing.
    ///
    /// Make `other` the smaller side. If a partition of it fits in memory, nothing is sorted.
    #[track_caller]
    pub fn join<W: Data + Clone>(
        self,
        other: Dataset<(K, W)>,
        partitions: usize,
    ) -> Dataset<(K, (V, W))>
    where
        K: Key + Clone,
        V: Data + Clone,
    {
        self.joined("join", other, partitions, |(left, right)| left.zip(right))
    }

    /// [`join`](Self::join), where a value whose key `other` lacks comes with `None`.
    #[track_caller]
    pub fn left_outer_join<W: Data + Clone>(
        self,
        other: Dataset<(K, W)>,
        partitions: usize,
    ) -> Dataset<(K, (V, Option<W>))>
    where
        K: Key + Clone,
        V: Data + Clone,
    {
        self.joined("left_outer_join", other, partitions, |(left, right)| Some((left?, right)))
    }

    /// [`join`](Self::join), where a value of `other` whose key this dataset lacks comes with
    /// `None`.
    #[track_caller]
    pub fn right_outer_join<W: Data + Clone>(
        self,
        other: Dataset<(K, W)>,
        partitions: usize,
    ) -> Dataset<(K, (Option<V>, W))>
    where
        K: Key + Clone,
        V: Data + Clone,
    {
        self.joined("right_outer_join", other, partitions, |(left, right)| Some((left, right?)))
    }

    /// [`join`](Self::join), where a value whose key only one side has comes with `None`.
    #[track_caller]
    pub fn full_outer_join<W: Data + Clone>(
        self,
        other: Dataset<(K, W)>,
        partitions: usize,
    ) -> Dataset<(K, (Option<V>, Option<W>))>
    where
        K: Key + Clone,
        V: Data + Clone,
    {
        self.joined("full_outer_join", other, partitions, Some)
    }

    /// Each key that either dataset has, with its values in each, in order, in one of `partitions`.
    /// One key's values must fit in memory.
    #[track_caller]
    pub fn cogroup<W: Data>(
        self,
        other: Dataset<(K, W)>,
        partitions: usize,
    ) -> Dataset<(K, (Vec<V>, Vec<W>))>
    where
        K: Key,
        V: Data,
    {
        let sides = [self.by_hash("cogroup", partitions), other.by_hash("cogroup", partitions)];
        Dataset::read_shuffles(sides, |[left, right], task| {
            let left = shuffle::sort(left.read(task)?, share(task), task)?;
            let right = shuffle::sort(right.read(task)?, share(task), task)?;
            Ok(shuffle::cogroup(left, right))
        })
    }
}

impl<K: Key, V: Data> Dataset<(K, V)> {
    /// The rows of the full outer join that `keep` makes something of.
    #[track_caller]
    fn joined<W: Data + Clone, U: 'static>(
        self,
        operation: &'static str,
        other: Dataset<(K, W)>,
        partitions: usize,
        keep: impl Fn(Joined<V, W>) -> Option<U> + Copy + Send + Sync + 'static,
    ) -> Dataset<(K, U)>
    where
        K: Clone,
        V: Clone,
    {
        let sides = [self.by_hash(operation, partitions), other.by_hash(operation, partitions)];
        Dataset::read_shuffles(sides, move |[left, right], task| {
            let kept = move |row: Fallible<(K, Joined<V, W>)>| {
                row.map(|(key, row)| Some((key, keep(row)?))).transpose()
            };
            let mut right = right.read(task)?;
            // If these are not all, the third share is for sorting them. The two ways give different
            // orders, but a retry takes the same one: an application's executors are all one size.
            let first = RightSide::read(&mut right, 2 * share(task))?;
            let rows: Stream<(K, U)> = if first.is_whole {
                Box::new(first.join(left.read(task)?).filter_map(kept))
            } else {
                let right = shuffle::sort(first.into_pairs().chain(right), share(task), task)?;
                let left = shuffle::sort(left.read(task)?, share(task), task)?;
                Box::new(shuffle::join(left, right, share(task), task).filter_map(kept))
            };
            Ok(rows)
        })
    }
}

/// The bytes for each side's sort, and for the values of one key.
fn share(task: &TaskContext) -> usize {
    reading_budget(task) / 3
}
