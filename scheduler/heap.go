package scheduler

// minHeap is a heap for container/heap, with the least item first.
type minHeap[T any] struct {
	items   []T
	compare func(a, b T) int
}

func (r *minHeap[T]) Len() int           { return len(r.items) }
func (r *minHeap[T]) Less(i, j int) bool { return r.compare(r.items[i], r.items[j]) < 0 }
func (r *minHeap[T]) Swap(i, j int)      { r.items[i], r.items[j] = r.items[j], r.items[i] }
func (r *minHeap[T]) Push(item any)      { r.items = append(r.items, item.(T)) }

func (r *minHeap[T]) Pop() any {
	last := r.items[len(r.items)-1]
	r.items = r.items[:len(r.items)-1]
	return last
}
