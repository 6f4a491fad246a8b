package queue

// EnqueueScopes gives a waiting job a second scope, which Amboy swaps for the real one on dispatch. That leaves room for
// exactly one job behind the one that runs. With one scope, Amboy either queues a job for every event, or drops the
// events that come during a run.
func (j *job[A]) EnqueueScopes() []string {
	if status := j.Status(); !j.Collapses || status.InProgress || status.Completed || j.RetryInfo().CurrentAttempt > 0 {
		return nil
	}
	return []string{"next." + j.scope()}
}

// Scopes is empty once the attempt has ended. Amboy saves a failed attempt again before retrying it, and would give
// up the retry if the next job had the scope by then.
func (j *job[A]) Scopes() []string {
	if j.Status().Completed {
		return nil
	}
	return []string{j.scope()}
}
