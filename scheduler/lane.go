package scheduler

// Lane is the queued tasks of one record.Shape. If its oldest task cannot be placed, none can. Dispatch therefore
// needs only the front of each lane, and its cost does not grow with the backlog.
type Lane struct {
	Key   string
	Tasks []Task // oldest first; at least one
	More  bool   // the lane may go on past Tasks
}

// laneCursor is Dispatch's position in a lane.
type laneCursor struct {
	Lane
	shape *Task
	user  *userTurn
	taken int
}

// empty reports whether the tasks in the input are used up, and done whether the whole lane is.
func (l *laneCursor) empty() bool { return l.taken == len(l.Tasks) }
func (l *laneCursor) done() bool  { return l.empty() && !l.More }

func (l *laneCursor) take() *Task {
	task := &l.Tasks[l.taken]
	l.taken++
	return task
}

// age orders lanes by the id of their next task. If that task is not in the input, the last known id stands in.
func (l *laneCursor) age() string { return l.Tasks[min(l.taken, len(l.Tasks)-1)].ID }
