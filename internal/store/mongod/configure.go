package mongod

import (
	"context"
	"slices"

	"github.com/mongodb/grip"
	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/x/mongo/driver"
)

// MongoDB's error codes.
const (
	codeAlreadyInitialized              = 23
	codeNotYetInitialized               = 94
	codeConfigurationInProgress         = 109
	codePrimarySteppedDown              = 189
	codeNotWritablePrimary              = 10107
	codeInterruptedDueToReplStateChange = 11602
	codeNotPrimaryNoSecondaryOk         = 13435
	codeNotPrimaryOrSecondary           = 13436
	codeUserExists                      = 51003
)

// transientCodes are the answers of a mongod that is loading or storing its
// replica set configuration, or is in an election.
var transientCodes = []int{
	codeAlreadyInitialized, codeNotYetInitialized, codeConfigurationInProgress, codePrimarySteppedDown,
	codeNotWritablePrimary, codeInterruptedDueToReplStateChange, codeNotPrimaryNoSecondaryOk, codeNotPrimaryOrSecondary,
}

// errorCode returns the code of mongod's answer, or 0 if there was no answer.
func errorCode(err error) int {
	var (
		command   mongo.CommandError
		write     mongo.WriteException
		handshake driver.Error
	)
	switch {
	case errors.As(err, &command):
		return int(command.Code)
	case errors.As(err, &write) && write.WriteConcernError != nil:
		return write.WriteConcernError.Code
	case errors.As(err, &handshake):
		return int(handshake.Code)
	}
	return 0
}

// isTransient reports whether a step may succeed if it is repeated. That includes
// every failure without an answer, because the driver reports a dropped connection
// in many ways, and [Server.awaitReady] gives up by itself when mongod has died.
func isTransient(err error) bool {
	code := errorCode(err)
	return code == 0 || slices.Contains(transientCodes, code)
}

type replicaSetConfig struct {
	Name    string   `bson:"_id"`
	Version int      `bson:"version"`
	Members []member `bson:"members"`
}

type member struct {
	ID   int    `bson:"_id"`
	Host string `bson:"host"`
}

// systemLogin signs in as a member of the replica set, with its key. That works
// before there are users, and after the password is lost.
func systemLogin(at endpoint, key string) *options.ClientOptions {
	return options.Client().
		SetHosts([]string{at.address()}).
		SetDirect(true).
		SetAuth(options.Credential{AuthMechanism: "SCRAM-SHA-256", AuthSource: "local", Username: "__system", Password: key})
}

// configure makes a listening mongod, new or used, the primary at the endpoint.
// mongod closes its connections and interrupts commands when its role changes.
// Every step is safe to repeat, so they all start again after such a failure.
func configure(ctx context.Context, at endpoint, login *options.ClientOptions) error {
	client, err := mongo.Connect(ctx, login)
	if err != nil {
		return errors.Wrap(err, "connecting to mongod")
	}
	defer func() { _ = client.Disconnect(ctx) }()

	return poll(ctx, func() (bool, error) {
		err := configureOnce(ctx, client, at)
		if err != nil && isTransient(err) {
			grip.DebugWhen(ctx, errorCode(err) != codeNotYetInitialized, "mongod is not ready yet: "+err.Error())
			return false, nil
		}
		return true, err
	})
}

func configureOnce(ctx context.Context, client *mongo.Client, at endpoint) error {
	if err := ensureReplicaSet(ctx, client, at.address()); err != nil {
		return errors.Wrap(err, "setting up the replica set")
	}
	admin := client.Database("admin")
	if err := awaitPrimary(ctx, admin); err != nil {
		return errors.Wrap(err, "waiting for mongod to become primary")
	}
	return errors.Wrap(ensureUser(ctx, admin, at.password), "setting up MongoDB's user")
}

func ensureReplicaSet(ctx context.Context, client *mongo.Client, address string) error {
	admin := client.Database("admin")
	wanted := replicaSetConfig{Name: replicaSet, Version: 1, Members: []member{{Host: address}}}

	var stored replicaSetConfig
	err := client.Database("local").Collection("system.replset").FindOne(ctx, bson.D{}).Decode(&stored)
	switch {
	case errors.Is(err, mongo.ErrNoDocuments):
		return admin.RunCommand(ctx, bson.D{{Key: "replSetInitiate", Value: wanted}}).Err()
	case err != nil:
		return err
	case slices.Equal(stored.Members, wanted.Members):
		return nil
	}
	// The port has changed, so the node is not in its own set, and only a forced
	// change works without a primary. mongod answers NotYetInitialized while it looks
	// for itself at the old address: 30 s, if whatever now listens there stays silent.
	wanted.Version = stored.Version + 1
	return admin.RunCommand(ctx, bson.D{{Key: "replSetReconfig", Value: wanted}, {Key: "force", Value: true}}).Err()
}

// awaitPrimary asks the server itself, as the driver's view lags by up to half a second.
func awaitPrimary(ctx context.Context, admin *mongo.Database) error {
	return poll(ctx, func() (bool, error) {
		var hello struct {
			Primary bool `bson:"isWritablePrimary"`
		}
		err := admin.RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&hello)
		return hello.Primary, err
	})
}

func ensureUser(ctx context.Context, admin *mongo.Database, password string) error {
	run := func(command string) error {
		return admin.RunCommand(ctx, bson.D{
			{Key: command, Value: userName},
			{Key: "pwd", Value: password},
			{Key: "roles", Value: []string{"root"}},
			{Key: "mechanisms", Value: []string{"SCRAM-SHA-256"}},
			{Key: "writeConcern", Value: bson.D{{Key: "w", Value: "majority"}}},
		}).Err()
	}
	err := run("createUser")
	if errorCode(err) == codeUserExists {
		return run("updateUser")
	}
	return err
}
