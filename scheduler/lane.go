package scheduler

// Lane is queued tasks that differ only in id, name and age, so that if its oldest cannot be placed none can.
// Dispatch needs only the front of each lane, which keeps its cost apart from the length of the backlog.
type Lane struct {
	Key   string
	Tasks []Task // oldest first; at least one
	More  bool   // the lane may go on past Tasks
}

type laneCursor struct {
	Lane
	shape *Task
	user  *userTurn
	taken int
}

// empty means that the lane's next task is not known, and done that it has none.
func (l *laneCursor) empty() bool { return l.taken == len(l.Tasks) }
func (l *laneCursor) done() bool  { return l.empty() && !l.More }

func (l *laneCursor) take() *Task {
	task := &l.Tasks[l.taken]
	l.taken++
	l.user.Running += task.Slots
	return task
}

// age is the id of the lane's next task or, when that is not known, a bound on it.
func (l *laneCursor) age() string { return l.Tasks[min(l.taken, len(l.Tasks)-1)].ID }
