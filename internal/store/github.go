package store

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

const githubID = "github"

// GitHubState is what the processes that talk to GitHub share.
type GitHubState struct {
	// Epoch grows with each plan that is applied, which voids any other made from the same records.
	Epoch int64 `bson:"epoch"`
	// NotBefore is when a rate limit ends.
	NotBefore time.Time `bson:"not_before,omitempty"`
	Rota      ci.Rota   `bson:"rota"`
}

// githubJobDocument adds to a job what is derived for an index.
type githubJobDocument struct {
	*ci.Job `bson:",inline"`
	OpenIn  string `bson:"open_in,omitempty"`
}

func encodeGitHubJob(job *ci.Job) ([]byte, error) {
	document := githubJobDocument{Job: job}
	if job.Open() {
		document.OpenIn = job.Repository
	}
	return bson.Marshal(document)
}

// ChangeGitHubState returns the state, and has it written.
func (tx *Tx) ChangeGitHubState() *GitHubState {
	state := tx.githubState.Get(githubID)
	if state == nil {
		state = &GitHubState{}
	}
	tx.githubState.Save(githubID, state)
	return state
}

// AllGitHubRunners returns every runner that has a record.
func (tx *Tx) AllGitHubRunners() []*ci.Runner {
	return tx.GitHubRunners.all(bson.M{}, func(*ci.Runner) bool { return true })
}

// OpenGitHubJobs returns the jobs that have not completed.
func (tx *Tx) OpenGitHubJobs() []*ci.Job {
	return tx.GitHubJobs.all(openGitHubJobs(), (*ci.Job).Open)
}

func openGitHubJobs() bson.M { return bson.M{"open_in": bson.M{"$gt": ""}} }

// GitHubState is zero before anything has been stored.
func (s *Store) GitHubState(ctx context.Context) (*GitHubState, error) {
	state, err := findOne[GitHubState](ctx, s.db.Collection(metaName), byID(githubID))
	if isNotFound(err) {
		return &GitHubState{}, nil
	}
	return state, err
}

// GitHubJobs returns the jobs that are open or have one of the keys.
func (s *Store) GitHubJobs(ctx context.Context, keys []string) ([]ci.Job, error) {
	return findAll[ci.Job](ctx, s.db.Collection(githubJobsName), bson.M{"$or": []bson.M{openGitHubJobs(), {"_id": oneOf(keys...)}}})
}

// GitHubRunners returns every runner that has a record, with its task's state.
func (s *Store) GitHubRunners(ctx context.Context) ([]ci.Runner, error) {
	runners, err := findAll[ci.Runner](ctx, s.db.Collection(githubRunnersName), bson.M{}, options.Find().SetSort(ascending("_id")))
	if err != nil || len(runners) == 0 {
		return nil, err
	}
	ids, index := make([]string, len(runners)), make(map[string]int, len(runners))
	for i := range runners {
		// It stays so if its task has been pruned.
		ids[i], index[runners[i].Task], runners[i].State = runners[i].Task, i, model.TaskCancelled
	}
	tasks, err := findAll[record.Task](ctx, s.db.Collection(tasksName), bson.M{"_id": oneOf(ids...)}, options.Find().SetProjection(ascending("state", "cancelling")))
	for i := range tasks {
		r := &runners[index[tasks[i].ID]]
		r.State, r.Cancelling = tasks[i].State, tasks[i].Cancelling
	}
	return runners, err
}
