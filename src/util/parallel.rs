//! An order-preserving parallel map, for processing thousands of files.

/// Applies `transform` to `inputs` in order, using up to one thread per `min_chunk_size` inputs.
pub fn map_in_parallel<In: Sync, Out: Send>(
    inputs: &[In],
    min_chunk_size: usize,
    transform: impl Fn(&In) -> Out + Sync,
) -> Vec<Out> {
    if inputs.len() <= min_chunk_size {
        return inputs.iter().map(transform).collect();
    }

    let thread_count = std::thread::available_parallelism().map_or(1, |count| count.get().min(8));
    std::thread::scope(|scope| {
        let map_chunk = |chunk: &'_ [In]| chunk.iter().map(&transform).collect::<Vec<_>>();
        let chunks = inputs.chunks(inputs.len().div_ceil(thread_count).max(min_chunk_size));
        let threads: Vec<_> = chunks.map(|chunk| scope.spawn(move || map_chunk(chunk))).collect();

        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .flat_map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
