package mongod

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
)

// MongoDB's error codes.
const (
	codeNotYetInitialized = 94
	codeUserExists        = 51003
)

func hasCode(err error, code int) bool {
	var refusal mongo.ServerError
	return errors.As(err, &refusal) && refusal.HasErrorCode(code)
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

// configure brings a listening mongod, new or used, to be the primary at the
// endpoint. It signs in as a member of the set, with the key: that works before
// there are users and after the password is lost.
func configure(ctx context.Context, at endpoint, key string) error {
	client, err := mongo.Connect(ctx, options.Client().
		SetHosts([]string{at.address()}).
		SetDirect(true).
		SetAuth(options.Credential{AuthMechanism: "SCRAM-SHA-256", AuthSource: "local", Username: "__system", Password: key}))
	if err != nil {
		return errors.Wrap(err, "connecting to mongod")
	}
	defer func() { _ = client.Disconnect(ctx) }()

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
	wanted.Version = stored.Version + 1
	return forceConfig(ctx, admin, wanted)
}

// forceConfig follows a change of port, after which the node is not in its own
// set and there is no primary to ask. mongod refuses until it has finished
// looking for itself at the old address, which takes 30 s if whatever now
// listens there stays silent.
func forceConfig(ctx context.Context, admin *mongo.Database, config replicaSetConfig) error {
	return poll(ctx, func() (bool, error) {
		err := admin.RunCommand(ctx, bson.D{{Key: "replSetReconfig", Value: config}, {Key: "force", Value: true}}).Err()
		if hasCode(err, codeNotYetInitialized) {
			return false, nil
		}
		return true, err
	})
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
	if hasCode(err, codeUserExists) {
		return run("updateUser")
	}
	return err
}
