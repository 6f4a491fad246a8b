// Package store keeps the fleet's records in MongoDB. It knows how records are read and written, and nothing of
// the rules by which they change.
//
// All changes go through Write, which runs them in transactions. Queries see only what a majority has
// acknowledged, so no agent is told of an assignment that a fail-over could undo.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"time"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/mongo/readconcern"
	"go.mongodb.org/mongo-driver/mongo/readpref"
	"go.mongodb.org/mongo-driver/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/x/mongo/driver/connstring"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/internal/record"
)

const (
	appName         = "muster"
	defaultDatabase = "muster"
	connectTimeout  = 10 * time.Second
)

// Collections.
const (
	tasksName         = "tasks"
	hostsName         = "hosts"
	poolsName         = "pools"
	layoutsName       = "layouts"
	costsName         = "costs"
	forecastsName     = "forecasts"
	usersName         = "users"
	groupsName        = "groups"
	tokensName        = "tokens"
	eventsName        = "events"
	outputName        = "output"
	runTimesName      = "run_times"
	submissionsName   = "submissions"
	beatsName         = "heartbeats"
	serversName       = "servers"
	noticesName       = "notices"
	historyName       = "history"
	sessionsName      = "sessions"
	githubJobsName    = "github_jobs"
	githubRunnersName = "github_runners"
	metaName          = "meta"
)

// Store is one process's connection to an installation's database.
type Store struct {
	db      *mongo.Database
	process string // tells this process's notices from the others'
	writes  chan *write
	recent  recent
	hub     hub

	hosts  *loader[record.Host]
	tasks  *loader[record.Task]
	tokens *loader[Token]

	stop       context.CancelFunc
	stopped    <-chan struct{}
	background errgroup.Group
}

// Open connects, checks that the server and the stored format will do, and migrates an older format.
func Open(ctx context.Context, uri string) (*Store, error) {
	db, err := connect(ctx, uri)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, process: rand.Text(), writes: make(chan *write)}
	if err := s.prepare(ctx, migrations()); err != nil {
		_ = db.Client().Disconnect(context.WithoutCancel(ctx))
		return nil, err
	}
	running := s.startLoaders(ctx)
	s.stopped = running.Done()
	s.background.Go(func() error { s.commitWrites(running); return nil })
	s.background.Go(func() error { s.followNotices(running); return nil })
	return s, nil
}

// startLoaders returns a context that lasts until Close.
func (s *Store) startLoaders(ctx context.Context) context.Context {
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.hosts, s.tasks = startLoader[record.Host](ctx, s, hostsName, "_id"), startLoader[record.Task](ctx, s, tasksName, "_id")
	s.tokens = startLoader[Token](ctx, s, tokensName, "hash")
	return ctx
}

// Close ends the connection. Writes in flight may or may not have been stored.
func (s *Store) Close(ctx context.Context) error {
	s.stop()
	_ = s.background.Wait()
	return errors.Wrap(s.db.Client().Disconnect(ctx), "disconnecting from MongoDB")
}

// Database is for the job queue, which keeps its own collections.
func (s *Store) Database() *mongo.Database { return s.db }

// Ping checks that the primary answers.
func (s *Store) Ping(ctx context.Context) error {
	return errors.Wrap(s.db.Client().Ping(ctx, readpref.Primary()), "reaching MongoDB")
}

// Consistently makes the queries that read runs with its context see one moment. read may run several times.
func (s *Store) Consistently(ctx context.Context, read func(context.Context) error) error {
	// A transaction holds on to its moment. A snapshot session's expires with the history that the server keeps.
	return s.db.Client().UseSession(ctx, func(session mongo.SessionContext) error {
		_, err := session.WithTransaction(ctx, func(ctx mongo.SessionContext) (any, error) { return nil, read(ctx) }, transactionOptions())
		return err
	})
}

func transactionOptions() *options.TransactionOptions {
	return options.Transaction().SetReadConcern(readconcern.Snapshot()).SetWriteConcern(writeconcern.Majority())
}

func connect(ctx context.Context, uri string) (*mongo.Database, error) {
	parsed, err := connstring.ParseAndValidate(uri)
	if err != nil {
		// The driver's message may quote the password.
		return nil, errors.New("the MongoDB URI cannot be read or its name resolved: it should look like " +
			"mongodb://user:password@host:27017/muster?replicaSet=rs0, with any of :/?#@% in the password percent-encoded")
	}
	// Amboy takes the client's defaults. Jobs can be derived again, so they need not wait for a majority.
	// The name outranks the URI's, as abandoned transactions are found by it.
	opts := options.Client().SetServerSelectionTimeout(connectTimeout).ApplyURI(uri).SetAppName(appName).
		SetReadPreference(readpref.Primary()).SetWriteConcern(writeconcern.W1())
	client, err := mongo.Connect(ctx, opts)
	if err != nil {
		return nil, errors.Wrap(err, "connecting to MongoDB")
	}
	if err := requireReplicaSet(ctx, client); err != nil {
		_ = client.Disconnect(context.WithoutCancel(ctx))
		return nil, err
	}
	name := parsed.Database
	if name == "" || name == "admin" {
		name = defaultDatabase
	}
	durable := options.Database().SetReadConcern(readconcern.Majority()).SetWriteConcern(writeconcern.Majority())
	return client.Database(name, durable), nil
}

func requireReplicaSet(ctx context.Context, client *mongo.Client) error {
	var hello struct {
		SetName string `bson:"setName"`
		Msg     string `bson:"msg"`
	}
	if err := client.Database("admin").RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&hello); err != nil {
		return errors.Wrap(err, "reaching MongoDB's primary")
	}
	if hello.SetName == "" && hello.Msg != "isdbgrid" {
		return errors.New("this MongoDB is a standalone server, and Muster needs a replica set for transactions and change streams: " +
			"restart mongod with --replSet rs0 and run rs.initiate() once in mongosh (one node is enough), " +
			"or leave out the URI and Muster will run its own")
	}
	return nil
}

// findAll decodes everything that a query matches.
func findAll[T any](ctx context.Context, collection *mongo.Collection, filter bson.M, opts ...*options.FindOptions) ([]T, error) {
	// MongoDB would send the first 101 apart.
	cursor, err := collection.Find(ctx, filter, append([]*options.FindOptions{options.Find().SetBatchSize(math.MaxInt32)}, opts...)...)
	return decodeAll[T](ctx, collection, cursor, err)
}

func aggregate[T any](ctx context.Context, collection *mongo.Collection, pipeline ...bson.M) ([]T, error) {
	cursor, err := collection.Aggregate(ctx, pipeline)
	return decodeAll[T](ctx, collection, cursor, err)
}

func decodeAll[T any](ctx context.Context, collection *mongo.Collection, cursor *mongo.Cursor, err error) ([]T, error) {
	if err != nil {
		return []T{}, errors.Wrapf(err, "reading %s", collection.Name())
	}
	defer func() { _ = cursor.Close(context.WithoutCancel(ctx)) }()
	found := make([]T, 0, cursor.RemainingBatchLength())
	for err == nil && cursor.Next(ctx) {
		found = append(found, *new(T))
		err = decode(cursor.Current, &found[len(found)-1])
	}
	return found, errors.Wrapf(cmp.Or(err, cursor.Err()), "reading %s", collection.Name())
}

var errClosed = errors.New("the database connection is closed")

// ErrNotFound is returned by the queries for one record.
var ErrNotFound = errors.New("not found")

func findOne[T any](ctx context.Context, collection *mongo.Collection, filter bson.M) (*T, error) {
	found := new(T)
	raw, err := collection.FindOne(ctx, filter).Raw()
	if err == nil {
		err = decode(raw, found)
	}
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, errors.Wrapf(err, "reading %s", collection.Name())
	}
	return found, nil
}

func byID(id string) bson.M { return bson.M{"_id": id} }

func oneOf[T ~string](values ...T) bson.M {
	// A nil slice would be encoded as null, which $in refuses.
	return bson.M{"$in": append([]T{}, values...)}
}

func ascending(fields ...string) bson.D {
	keys := make(bson.D, len(fields))
	for i, field := range fields {
		keys[i] = bson.E{Key: field, Value: 1}
	}
	return keys
}
