package store

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

func unfinishedTasks() bson.M {
	return oneOf(model.TaskBlocked, model.TaskQueued, model.TaskAssigned, model.TaskRunning)
}

func liveHosts() bson.M {
	return oneOf(model.HostIntent, model.HostBooting, model.HostRunning, model.HostUnreachable, model.HostQuarantined,
		model.HostOrphan, model.HostDecommissioned)
}

// Settings returns the installation's settings.
func (s *Store) Settings(ctx context.Context) (*Settings, error) {
	return findOne[Settings](ctx, s.db.Collection(metaName), byID(settingsID))
}

// Pool returns one pool.
func (s *Store) Pool(ctx context.Context, name string) (*Pool, error) {
	return findOne[Pool](ctx, s.db.Collection(poolsName), byID(name))
}

// Pools returns every pool.
func (s *Store) Pools(ctx context.Context) ([]Pool, error) {
	return findAll[Pool](ctx, s.db.Collection(poolsName), bson.M{})
}

// Task returns one task.
func (s *Store) Task(ctx context.Context, id string) (*record.Task, error) {
	return s.tasks.one(ctx, id)
}

// Tasks returns those of the tasks that exist.
func (s *Store) Tasks(ctx context.Context, ids []string) ([]record.Task, error) {
	return s.tasks.all(ctx, ids...)
}

// Groups returns those of the groups that exist.
func (s *Store) Groups(ctx context.Context, ids []string) ([]Group, error) {
	return findByIDs[Group](ctx, s, groupsName, ids)
}

// Users returns those of the users who have ever submitted a task.
func (s *Store) Users(ctx context.Context, names []string) ([]User, error) {
	return findByIDs[User](ctx, s, usersName, names)
}

// AllUsers returns everyone who has ever submitted a task.
func (s *Store) AllUsers(ctx context.Context) ([]User, error) {
	return findAll[User](ctx, s.db.Collection(usersName), bson.M{})
}

func findByIDs[T any](ctx context.Context, s *Store, collection string, ids []string) ([]T, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return findAll[T](ctx, s.db.Collection(collection), bson.M{"_id": oneOf(ids...)})
}

// Host returns one host.
func (s *Store) Host(ctx context.Context, id string) (*record.Host, error) {
	return s.hosts.one(ctx, id)
}

// HostNamed returns the physical machine that has the name and is not terminated.
func (s *Store) HostNamed(ctx context.Context, name string) (*record.Host, error) {
	return findOne[record.Host](ctx, s.db.Collection(hostsName), bson.M{"live_name": name})
}

// LiveHosts returns the hosts that serve one of the pools and are not terminated.
func (s *Store) LiveHosts(ctx context.Context, pools ...string) ([]record.Host, error) {
	return s.hostsByState(ctx, bson.M{"state": liveHosts(), "pools": oneOf(pools...)})
}

// hostsByState names its index, since the one for listing a pool would read its terminated hosts too.
func (s *Store) hostsByState(ctx context.Context, filter bson.M) ([]record.Host, error) {
	return findAll[record.Host](ctx, s.db.Collection(hostsName), filter, options.Find().SetHint(hostStateIndex()))
}

// HostsIn returns the pool's hosts that are in the state.
func (s *Store) HostsIn(ctx context.Context, pool string, state model.HostState) ([]record.Host, error) {
	return s.hostsByState(ctx, bson.M{"state": state, "pools": pool})
}

// HostsWithRoom returns the hosts that serve one of the pools, or soon will, and have a CPU that no user's task holds.
func (s *Store) HostsWithRoom(ctx context.Context, pools []string) ([]record.Host, error) {
	up := oneOf(model.HostIntent, model.HostBooting, model.HostRunning)
	return s.hostsByState(ctx, bson.M{"state": up, "pools": oneOf(pools...), "full": false})
}

// BootTimes returns how long those of the pool's latest hosts that were ordered and have joined took to do so.
func (s *Store) BootTimes(ctx context.Context, pool string, latest int) ([]time.Duration, error) {
	joined := bson.M{"pools": pool, "physical": bson.M{"$ne": true}, "joined_at": bson.M{"$exists": true}}
	hosts, err := findAll[record.Host](ctx, s.db.Collection(hostsName), joined,
		options.Find().SetProjection(ascending("created_at", "joined_at")).SetSort(bson.M{"_id": -1}).SetLimit(int64(latest)))
	boots := make([]time.Duration, len(hosts))
	for i := range hosts {
		boots[i] = hosts[i].JoinedAt.Sub(hosts[i].CreatedAt)
	}
	return boots, err
}

// TokenByHash returns the token whose secret has this hash.
func (s *Store) TokenByHash(ctx context.Context, hash string) (*Token, error) {
	return s.tokens.one(ctx, hash)
}

// HasAdminToken reports whether an admin token was ever made.
func (s *Store) HasAdminToken(ctx context.Context) (bool, error) {
	_, err := findOne[Token](ctx, s.db.Collection(tokensName), bson.M{"role": model.RoleAdmin})
	if isNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// Census counts records by pool and state.
type Census[State ~string] map[string]map[State]int

// Of returns one pool's counts, which are never nil.
func (c Census[State]) Of(pool string) map[State]int {
	if c[pool] == nil {
		c[pool] = map[State]int{}
	}
	return c[pool]
}

// CountTasks counts unfinished tasks.
func (s *Store) CountTasks(ctx context.Context) (Census[model.TaskState], error) {
	return count[model.TaskState](ctx, s, tasksName, unfinishedTasks(), "$pool")
}

// CountHosts counts hosts that are not terminated. One that serves several pools counts in each.
func (s *Store) CountHosts(ctx context.Context) (Census[model.HostState], error) {
	return count[model.HostState](ctx, s, hostsName, liveHosts(), "$pools")
}

func count[State ~string](ctx context.Context, s *Store, collection string, states bson.M, poolField string) (Census[State], error) {
	type bucket struct {
		Key struct {
			Pool  string `bson:"pool"`
			State State  `bson:"state"`
		} `bson:"_id"`
		Count int `bson:"count"`
	}
	buckets, err := aggregate[bucket](ctx, s.db.Collection(collection),
		bson.M{"$match": bson.M{"state": states}},
		bson.M{"$unwind": poolField},
		bson.M{"$group": bson.M{"_id": bson.M{"pool": poolField, "state": "$state"}, "count": bson.M{"$sum": 1}}})
	census := Census[State]{}
	for _, b := range buckets {
		census.Of(b.Key.Pool)[b.Key.State] = b.Count
	}
	return census, err
}
