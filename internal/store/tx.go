package store

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"

	"github.com/musterfleet/muster/internal/ci"
	"github.com/musterfleet/muster/internal/ids"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

// Tx is the records as one transaction sees and changes them.
type Tx struct {
	// Now is the time of every change in the transaction, as precise as MongoDB stores it.
	Now time.Time

	Tasks       *Table[record.Task]
	Hosts       *Table[record.Host]
	Pools       *Table[Pool]
	Groups      *Table[Group]
	Users       *Table[User]
	Layouts     *Table[Layout]
	Tokens      *Table[Token]
	Submissions *Table[Submission]

	GitHubJobs    *Table[ci.Job]
	GitHubRunners *Table[ci.Runner]
	githubState   *Table[GitHubState]

	// Costs is added to the stored books.
	Costs Costs
	meta  *Table[Settings]

	ctx      context.Context
	db       *mongo.Database
	err      error
	flushes  []func(context.Context) error
	appends  map[string][]mongo.WriteModel // by collection: writes that read nothing first
	runTimes map[string][]time.Duration
	notice   Notice
}

func (s *Store) newTx(ctx context.Context) *Tx {
	tx := &Tx{Now: time.Now().UTC().Truncate(time.Millisecond), Costs: Costs{}, ctx: ctx, db: s.db, appends: map[string][]mongo.WriteModel{}}
	tx.runTimes = map[string][]time.Duration{}
	// Pools go first, as the likeliest to conflict.
	tx.Pools = newTable[Pool](tx, poolsName)
	tx.Hosts = newTable[record.Host](tx, hostsName)
	tx.Hosts.revision = func(h *record.Host) *int64 { return &h.Revision }
	tx.Hosts.encode = encodeHost
	tx.Tasks = newTable[record.Task](tx, tasksName)
	tx.Tasks.revision = func(t *record.Task) *int64 { return &t.Revision }
	tx.Tasks.encode = encodeTask
	tx.Groups = newTable[Group](tx, groupsName)
	tx.Users = newTable[User](tx, usersName)
	tx.Layouts = newTable[Layout](tx, layoutsName)
	tx.Tokens = newTable[Token](tx, tokensName)
	tx.Submissions = newTable[Submission](tx, submissionsName)
	tx.GitHubJobs = newTable[ci.Job](tx, githubJobsName)
	tx.GitHubJobs.encode = encodeGitHubJob
	tx.GitHubRunners = newTable[ci.Runner](tx, githubRunnersName)
	tx.githubState = newTable[GitHubState](tx, metaName)
	tx.meta = newTable[Settings](tx, metaName)
	return tx
}

func (tx *Tx) fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// Settings returns the installation's settings, which SaveSettings writes.
func (tx *Tx) Settings() *Settings {
	if settings := tx.meta.Get(settingsID); settings != nil {
		return settings
	}
	tx.fail(ErrNotFound)
	return &Settings{}
}

// SaveSettings writes what Settings returned.
func (tx *Tx) SaveSettings() {
	tx.meta.Save(settingsID, tx.Settings())
	tx.SettingsChanged()
}

// HostNamed returns the physical machine that has the name and is not terminated, or nil.
func (tx *Tx) HostNamed(name string) *record.Host {
	return tx.Hosts.with("live_name", name, func(h *record.Host) bool {
		return h.Name == name && h.State != model.HostTerminated
	})
}

// LiveHosts returns the hosts that serve the pool and are not terminated.
func (tx *Tx) LiveHosts(pool string) []*record.Host {
	return tx.Hosts.all(bson.M{"state": liveHosts(), "pools": pool}, func(h *record.Host) bool {
		return h.Serves(pool) && h.State != model.HostTerminated
	})
}

// SecretInUse reports whether a stored token has this hash.
func (tx *Tx) SecretInUse(hash string) bool {
	return tx.Tokens.with("hash", hash, func(t *Token) bool { return t.Hash == hash }) != nil
}

// PoolHasTasks reports whether the pool may have an unfinished task.
func (tx *Tx) PoolHasTasks(pool string) bool {
	changed := slices.ContainsFunc(tx.Tasks.changed, func(id string) bool { return tx.Tasks.Get(id).Pool == pool })
	return changed || tx.exists(tx.Tasks.collection, bson.M{"state": unfinishedTasks(), "pool": pool})
}

// PoolInUse reports whether the pool may have an unfinished task, or a host that is not terminated.
func (tx *Tx) PoolInUse(pool string) bool {
	changed := slices.ContainsFunc(tx.Hosts.changed, func(id string) bool { return tx.Hosts.Get(id).Serves(pool) })
	return changed || tx.PoolHasTasks(pool) || tx.exists(tx.Hosts.collection, bson.M{"state": liveHosts(), "pools": pool})
}

func (tx *Tx) exists(collection *mongo.Collection, filter bson.M) bool {
	_, err := findOne[bson.Raw](tx.ctx, collection, filter)
	if isNotFound(err) {
		return false
	}
	tx.fail(err)
	return true
}

// Record stores an event with the transaction's changes.
func (tx *Tx) Record(eventType, subject, pool, reason string) {
	event := model.Event{ID: ids.Event.New(), Time: tx.Now, Type: eventType, Subject: subject, Pool: pool, Reason: reason}
	tx.append(eventsName, mongo.NewInsertOneModel().SetDocument(event))
	tx.notice.Events = append(tx.notice.Events, event)
}

func (tx *Tx) append(collection string, write mongo.WriteModel) {
	tx.appends[collection] = append(tx.appends[collection], write)
}

func (tx *Tx) flush(process string) error {
	tx.notice.Tasks, tx.notice.Hosts = tx.Tasks.updated(), tx.Hosts.updated()
	if tx.notice.concernsOthers() {
		document := noticeDocument{Notice: tx.notice, Time: tx.Now, Serial: ids.Event.New()}
		tx.append(noticesName, mongo.NewReplaceOneModel().SetFilter(byID(process)).SetReplacement(document).SetUpsert(true))
	}
	tx.appendCosts()
	tx.appendRunTimes()
	for _, flush := range tx.flushes {
		if err := flush(tx.ctx); err != nil {
			return err
		}
	}
	for collection, writes := range tx.appends {
		if err := bulkWrite(tx.ctx, tx.db.Collection(collection), writes); err != nil {
			return err
		}
	}
	return nil
}
