// Package mongotest gives each test its own database on a real MongoDB.
//
//	func TestMain(m *testing.M) { mongotest.Main(m) }
//
//	func TestStore(t *testing.T) {
//		t.Parallel()
//		uri := mongotest.URI(t)
//		...
//	}
//
// A package's tests share one private server, or the replica set named by
// MUSTER_TEST_MONGO_URI.
package mongotest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/logging"
)

const uriVariable = "MUSTER_TEST_MONGO_URI"

// shared is the test binary's one server. The testing package offers no other
// way from TestMain to a test.
var shared struct {
	inMain bool
	once   sync.Once
	server *server
	err    error
}

// Main runs a package's tests with the log silenced, stops MongoDB if any of them started it, and exits.
func Main(m *testing.M) {
	if err := logging.Setup(io.Discard, "error", "text"); err != nil {
		panic(err)
	}
	shared.inMain = true
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.close(); err != nil {
			fmt.Fprintln(os.Stderr, "mongotest:", err)
			code = max(code, 1)
		}
	}
	os.Exit(code)
}

// URI returns a connection string whose path names a new database, which is
// dropped when the test ends. The test fails if MongoDB cannot be had.
func URI(t testing.TB) string {
	t.Helper()
	if !shared.inMain {
		t.Fatal("mongotest.URI needs: func TestMain(m *testing.M) { mongotest.Main(m) }")
	}
	shared.once.Do(func() { shared.server, shared.err = openServer(context.Background()) })
	if shared.err != nil {
		t.Fatalf("this test needs MongoDB: %v", shared.err)
	}
	name := "muster_test_" + strings.ToLower(rand.Text())
	uri, err := withDatabase(shared.server.uri, name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := shared.server.drop(name); err != nil {
			t.Errorf("dropping the test's database: %v", err)
		}
	})
	return uri
}

// withDatabase changes a URI's database but not where its user is looked up,
// which defaults to that database. net/url cannot parse every list of hosts.
func withDatabase(uri, database string) (string, error) {
	scheme, rest, _ := strings.Cut(uri, "://")
	rest, rawQuery, _ := strings.Cut(rest, "?")
	authority, original, _ := strings.Cut(rest, "/")
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return "", errors.Wrapf(err, "reading the options in %s", uriVariable)
	}
	if strings.Contains(authority, "@") && !strings.Contains(strings.ToLower(rawQuery), "authsource=") {
		query.Set("authSource", cmp.Or(original, "admin"))
	}
	return strings.TrimSuffix(scheme+"://"+authority+"/"+database+"?"+query.Encode(), "?"), nil
}
