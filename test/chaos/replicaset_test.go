//go:build chaos

package chaos

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"

	"github.com/musterfleet/muster/internal/store/mongod"
)

// replicaSet is three nodes set up as docs/operations.md says, but without TLS, and made to share a small machine.
type replicaSet struct {
	nodes     []*process
	addresses []string
	root      *mongo.Client
	uri       string // Muster's, whose user has only readWrite
}

func startReplicaSet(t *testing.T, dir string) *replicaSet {
	binary, err := mongod.Find(t.Context(), func(line string) { t.Log(line) })
	require.NoError(t, err)
	key, password := filepath.Join(dir, "keyfile"), rand.Text()
	require.NoError(t, os.WriteFile(key, []byte(rand.Text()), 0o400))
	s := &replicaSet{}
	var members []bson.M
	for i, priority := range []int{2, 1, 1} {
		name, address := fmt.Sprintf("db%d", i+1), freeAddress(t)
		_, port, _ := net.SplitHostPort(address)
		require.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		node := &process{name: name, log: filepath.Join(dir, name+".log"), revive: true, args: []string{
			binary, "--dbpath", filepath.Join(dir, name), "--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket", "--quiet",
			"--replSet", "rs0", "--keyFile", key, "--wiredTigerCacheSizeGB", "0.5", "--oplogSize", "512",
			"--setParameter", "transactionLifetimeLimitSeconds=20", "--setParameter", "diagnosticDataCollectionEnabled=false",
			"--setParameter", "minSnapshotHistoryWindowInSeconds=5", "--setParameter", "scramSHA256IterationCount=5000", "--slowms", "2000",
		}}
		require.NoError(t, node.start())
		t.Cleanup(node.kill)
		s.nodes, s.addresses = append(s.nodes, node), append(s.addresses, address)
		members = append(members, bson.M{"_id": i, "host": address, "priority": priority})
	}
	uri := func(user string) string {
		return fmt.Sprintf("mongodb://%s:%s@%s/muster?replicaSet=rs0&authSource=admin", user, password, strings.Join(s.addresses, ","))
	}
	addUser := func(c *mongo.Client, name, role, db string) error {
		return command(c, bson.D{{Key: "createUser", Value: name}, {Key: "pwd", Value: password}, {Key: "roles", Value: []bson.M{{"role": role, "db": db}}}}).Err()
	}
	// The first node starts alone, which spares it the wait for an election.
	first := connect(t, "mongodb://"+s.addresses[0]+"/?directConnection=true")
	require.NoError(t, until("the set is initiated", func() error {
		return command(first, bson.D{{Key: "replSetInitiate", Value: bson.M{"_id": "rs0", "members": members[:1]}}}).Err()
	}))
	require.NoError(t, until("there is a primary", func() error { return addUser(first, "root", "root", "admin") }))
	s.root, s.uri = connect(t, uri("root")), uri("muster")
	require.NoError(t, addUser(s.root, "muster", "readWrite", "muster"))
	for size := 2; size <= len(members); size++ {
		config := bson.M{"_id": "rs0", "version": 10 * size, "members": members[:size]}
		require.NoError(t, until("a node is added", func() error { return command(s.root, bson.D{{Key: "replSetReconfig", Value: config}}).Err() }))
	}
	_, err = s.primary()
	require.NoError(t, err)
	return s
}

func connect(t *testing.T, uri string) *mongo.Client {
	c, err := mongo.Connect(t.Context(), options.Client().ApplyURI(uri))
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = c.Disconnect(ctx)
	})
	return c
}

func command(c *mongo.Client, body bson.D) *mongo.SingleResult {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return c.Database("admin").RunCommand(ctx, body)
}

// primary waits until the set is whole, so that it can spare a node.
func (s *replicaSet) primary() (primary *process, err error) {
	err = until("the replica set is whole", func() error {
		var status struct {
			Voters  int `bson:"votingMembersCount"`
			Members []struct {
				ID    int    `bson:"_id"`
				State string `bson:"stateStr"`
			} `bson:"members"`
		}
		if err := command(s.root, bson.D{{Key: "replSetGetStatus", Value: 1}}).Decode(&status); err != nil {
			return err
		}
		primary = nil
		for _, member := range status.Members {
			if member.State == "PRIMARY" {
				primary = s.nodes[member.ID]
			} else if member.State != "SECONDARY" {
				return errors.Errorf("%s is %s", s.nodes[member.ID].name, member.State)
			}
		}
		if primary == nil || status.Voters < len(s.nodes) {
			return errors.Errorf("it has no primary, or only %d voters", status.Voters)
		}
		return nil
	})
	return primary, err
}

func (s *replicaSet) stepDown() error {
	return until("the primary steps down", func() error {
		return command(s.root, bson.D{{Key: "replSetStepDown", Value: 5}, {Key: "secondaryCatchUpPeriodSecs", Value: 3}}).Err()
	})
}
