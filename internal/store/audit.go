package store

import (
	"cmp"
	"context"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// OpenReadOnly connects to an installation's database as it is. It migrates and creates nothing, and refuses to Write.
func OpenReadOnly(ctx context.Context, uri string) (*Store, error) {
	db, err := connect(ctx, uri)
	if err != nil {
		return nil, err
	}
	closed := make(chan struct{})
	close(closed)
	s := &Store{db: db, stopped: closed}
	s.startLoaders(ctx)
	if err := s.requireCurrentFormat(ctx); err != nil {
		_ = s.Close(context.WithoutCancel(ctx))
		return nil, err
	}
	return s, nil
}

func (s *Store) requireCurrentFormat(ctx context.Context) error {
	ours := bson.M{"_id": settingsID, "format": bson.M{"$gte": 1}, "installation": bson.M{"$gt": ""}}
	stored, err := findOne[struct{ Format int }](ctx, s.db.Collection(metaName), ours)
	switch {
	case isNotFound(err):
		return errors.Errorf("database %q is empty or is not Muster's: name the right one in the URI's path", s.db.Name())
	case err != nil:
		return err
	case stored.Format < Format():
		return errors.Errorf("the database has format %d, and this Muster reads format %d: start muster serve once, which migrates it", stored.Format, Format())
	}
	return CheckFormat(stored.Format)
}

// Sheet is a run of a collection's records, with what is amiss in how they are stored.
type Sheet[T any] struct {
	Records []T
	// Stale names, by id, the fields for indexes that differ from what a write of the record would store.
	Stale map[string][]string
	// Unreadable says, by id, why a document is not among the records.
	Unreadable map[string]error
	// Next is the id after which the next sheet starts, or empty at the end.
	Next string
}

// TaskSheet returns the tasks that follow an id, finished ones too.
func (s *Store) TaskSheet(ctx context.Context, after string, size int) (Sheet[record.Task], error) {
	return readSheet(ctx, s.newTx(ctx).Tasks, after, size)
}

// HostSheet returns the hosts that follow an id, terminated ones too.
func (s *Store) HostSheet(ctx context.Context, after string, size int) (Sheet[record.Host], error) {
	return readSheet(ctx, s.newTx(ctx).Hosts, after, size)
}

// GitHubJobSheet returns the jobs that follow a key.
func (s *Store) GitHubJobSheet(ctx context.Context, after string, size int) (Sheet[ci.Job], error) {
	return readSheet(ctx, s.newTx(ctx).GitHubJobs, after, size)
}

func readSheet[T any](ctx context.Context, table *Table[T], after string, size int) (Sheet[T], error) {
	documents, err := findAll[bson.Raw](ctx, table.collection, bson.M{"_id": bson.M{"$gt": after}},
		options.Find().SetSort(ascending("_id")).SetLimit(int64(size)).SetBatchSize(int32(size)))
	sheet := Sheet[T]{Records: make([]T, 0, len(documents)), Stale: map[string][]string{}, Unreadable: map[string]error{}}
	own := fieldsOf[T]()
	for i, document := range documents {
		id := document.Lookup("_id").StringValue()
		if i == size-1 {
			sheet.Next = id
		}
		var value T
		if err := decode(document, &value); err != nil {
			sheet.Unreadable[id] = err
			continue
		}
		fresh, err := table.encode(&value)
		if err != nil {
			sheet.Unreadable[id] = err
			continue
		}
		if stale := staleFields(document, fresh, own); len(stale) > 0 {
			sheet.Stale[id] = stale
		}
		sheet.Records = append(sheet.Records, value)
	}
	return sheet, err
}

// TaskOutlines returns, of those tasks that exist, the fields that other records must agree with.
func (s *Store) TaskOutlines(ctx context.Context, ids []string) ([]record.Task, error) {
	return readable[record.Task](ctx, s, tasksName, bson.M{"_id": oneOf(ids...)}, "state", "host", "attempts", "dependents")
}

// HostsWork returns the work of those hosts that exist.
func (s *Store) HostsWork(ctx context.Context, ids []string) ([]record.Host, error) {
	return readable[record.Host](ctx, s, hostsName, bson.M{"_id": oneOf(ids...)}, "work.task", "work.attempt", "work.unrecorded")
}

// HostOutlines returns, of every host that is not terminated, what is counted or must be unique.
func (s *Store) HostOutlines(ctx context.Context) ([]record.Host, error) {
	return readable[record.Host](ctx, s, hostsName, bson.M{"state": liveHosts()},
		"state", "pool", "pools", "physical", "price", "machine_id", "name", "mac", "groups", "created_at")
}

// OpenGroups returns the groups that have one of the ids, or that count a member or a host.
func (s *Store) OpenGroups(ctx context.Context, ids []string) ([]Group, error) {
	open := bson.M{"$or": []bson.M{{"_id": oneOf(ids...)}, {"unfinished": bson.M{"$ne": 0}}, {"hosts.0": bson.M{"$exists": true}}}}
	return readable[Group](ctx, s, groupsName, open, "hosts", "unfinished", "finished_at")
}

// RunnersOf returns the runner records that the tasks have.
func (s *Store) RunnersOf(ctx context.Context, tasks []string) ([]ci.Runner, error) {
	return findByIDs[ci.Runner](ctx, s, githubRunnersName, tasks)
}

// readable passes over a document that cannot be decoded, so that one such does not end an audit.
func readable[T any](ctx context.Context, s *Store, collection string, filter bson.M, fields ...string) ([]T, error) {
	documents, err := findAll[bson.Raw](ctx, s.db.Collection(collection), filter, options.Find().SetProjection(ascending(fields...)))
	records := make([]T, 0, len(documents))
	for _, document := range documents {
		var value T
		if decode(document, &value) == nil {
			records = append(records, value)
		}
	}
	return records, err
}

// TaskTally counts unfinished tasks that are alike.
type TaskTally struct {
	Like struct {
		Pool  string          `bson:"pool"`
		User  string          `bson:"user"`
		Group string          `bson:"group"`
		State model.TaskState `bson:"state"`
		Idle  bool            `bson:"idle"`
		Slots float64         `bson:"slots"` // of the latest attempt
	} `bson:"_id"`
	Count int `bson:"count"`
}

// TallyTasks counts the unfinished tasks.
func (s *Store) TallyTasks(ctx context.Context) ([]TaskTally, error) {
	like := bson.M{"pool": "$pool", "user": "$user", "group": "$group", "state": "$state", "idle": "$idle", "slots": bson.M{"$last": "$attempts.slots"}}
	return aggregate[TaskTally](ctx, s.db.Collection(tasksName),
		bson.M{"$match": bson.M{"state": unfinishedTasks()}},
		bson.M{"$group": bson.M{"_id": like, "count": bson.M{"$sum": 1}}})
}

// EventsAbout returns the subjects' events of these types.
func (s *Store) EventsAbout(ctx context.Context, subjects, types []string) ([]model.Event, error) {
	// As an expression, the types cannot draw the planner to their own index.
	filter := bson.M{"subject": oneOf(subjects...), "$expr": bson.M{"$in": bson.A{"$type", bson.M{"$literal": append([]string{}, types...)}}}}
	return findAll[model.Event](ctx, s.db.Collection(eventsName), filter)
}

// OldestEvent returns the id of the oldest event that has not been pruned, or nothing.
func (s *Store) OldestEvent(ctx context.Context) (string, error) {
	oldest, err := findAll[identified](ctx, s.db.Collection(eventsName), bson.M{}, options.Find().SetSort(ascending("_id")).SetLimit(1))
	return cmp.Or(oldest...).ID, err
}
