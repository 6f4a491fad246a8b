package store

import (
	"context"

	"github.com/pkg/errors"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/mongo/readconcern"
	"go.mongodb.org/mongo-driver/mongo/readpref"
	"go.mongodb.org/mongo-driver/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/x/mongo/driver/connstring"
)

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
