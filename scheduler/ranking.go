package scheduler

// ranking is a heap for container/heap, with the least item first.
type ranking[T any] struct {
	items   []T
	compare func(a, b T) int
}

func (r *ranking[T]) Len() int           { return len(r.items) }
func (r *ranking[T]) Less(i, j int) bool { return r.compare(r.items[i], r.items[j]) < 0 }
func (r *ranking[T]) Swap(i, j int)      { r.items[i], r.items[j] = r.items[j], r.items[i] }
func (r *ranking[T]) Push(item any)      { r.items = append(r.items, item.(T)) }

func (r *ranking[T]) Pop() any {
	last := r.items[len(r.items)-1]
	r.items = r.items[:len(r.items)-1]
	return last
}
