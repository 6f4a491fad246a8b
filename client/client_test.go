package client_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

func answer[T any](value T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(value) }
}

func taskAfter(attempts int, state model.TaskState) model.Task {
	task := model.Task{ID: "t1", State: state}
	for number := range attempts {
		task.Attempts = append(task.Attempts, model.Attempt{Number: number + 1})
	}
	return task
}

// storedOutput serves each attempt's text, three bytes at a time.
func storedOutput(attempts ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		number, _ := strconv.Atoi(r.FormValue("attempt"))
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		number = max(number, 1)
		text := attempts[number-1]
		next := min(offset+3, len(text))
		answer(model.Output{Attempt: number, Data: []byte(text[offset:next]), Next: int64(next), Ended: next == len(text)})(w, r)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func stoppedServer() string {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	return server.URL
}

func connect(t *testing.T, urls string, options ...client.Option) *client.Client {
	c, err := client.New(urls, "secret", options...)
	require.NoError(t, err)
	return c
}

func TestNewRefusesBadInputWithoutEchoingSecrets(t *testing.T) {
	for _, urls := range []string{"", "localhost:7420", "ftp://h", "http://", "http://h,", "http://h?x", "http://u:hunter2@h"} {
		_, err := client.New(urls, "secret")
		require.Error(t, err, urls)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := client.New("http://127.0.0.1", "hunter2\nx")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestListsFetchPagesOnlyAsNeeded(t *testing.T) {
	var requests atomic.Int32
	c := connect(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
		assert.Equal(t, "a&b", r.FormValue("pool"))
		page := model.Page[model.Task]{Items: []model.Task{{ID: "1"}, {ID: "2"}}, Next: "2"}
		if r.FormValue("after") == "2" {
			page = model.Page[model.Task]{Items: []model.Task{{ID: "3"}}}
		}
		answer(page)(w, r)
	}))
	tasks := c.Tasks(t.Context(), model.Filter{Pool: "a&b"})
	var ids []string
	for task, err := range tasks {
		require.NoError(t, err)
		ids = append(ids, task.ID)
	}
	assert.Equal(t, []string{"1", "2", "3"}, ids)
	for task := range tasks {
		assert.Equal(t, "1", task.ID)
		break
	}
	assert.EqualValues(t, 3, requests.Load())
}

func TestIDsStayOnePathSegment(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/tasks/{id}", func(w http.ResponseWriter, r *http.Request) {
		answer(model.Task{ID: r.PathValue("id")})(w, r)
	})
	c := connect(t, serve(t, mux.ServeHTTP))
	for _, id := range []string{"../tokens", "..", "a?b#c", "a b%"} {
		task, err := c.Task(t.Context(), id)
		require.NoError(t, err, id)
		assert.Equal(t, id, task.ID)
	}
	_, err := c.Cancel(t.Context(), "")
	require.ErrorContains(t, err, "empty")
}

func TestRefusalsAreTyped(t *testing.T) {
	c := connect(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/pause" {
			http.Redirect(w, r, "/api/v1/status", http.StatusFound)
			return
		}
		w.WriteHeader(http.StatusUnprocessableEntity)
		_, _ = w.Write([]byte(`{"detail":"invalid","errors":[{"location":"body.tasks[3].pool","message":"unknown"}]}`))
	}))
	var refusal *client.Error
	_, err := c.Submit(t.Context(), model.Submission{})
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, http.StatusUnprocessableEntity, refusal.Status)
	require.EqualError(t, err, "invalid\n  tasks[3].pool: unknown")

	_, err = c.Pause(t.Context())
	require.EqualError(t, err, "the server answered 302 Found")
}

func TestOnlyRepeatableRequestsAreRetried(t *testing.T) {
	for key, wantRequests := range map[string]int{"": 1, "key": 2} {
		var requests atomic.Int32
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 1 {
				panic(http.ErrAbortHandler) // the answer is lost
			}
			answer(model.Receipt{})(w, r)
		})
		_, err := connect(t, url+","+url).Submit(t.Context(), model.Submission{IdempotencyKey: key})
		assert.Equal(t, key == "", err != nil)
		assert.EqualValues(t, wantRequests, requests.Load())
	}
}

func TestAUsersLimitIsNoOutageButAProxysIs(t *testing.T) {
	for body, wantRequests := range map[string]int{`{"detail": "over max_queued"}`: 1, "slow down": 2} {
		var requests atomic.Int32
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 1 {
				http.Error(w, body, http.StatusTooManyRequests)
				return
			}
			answer(model.Receipt{})(w, r)
		})
		_, err := connect(t, url+","+url).Submit(t.Context(), model.Submission{IdempotencyKey: "key"})
		assert.Equal(t, wantRequests == 1, err != nil)
		assert.EqualValues(t, wantRequests, requests.Load())
	}
}

func TestFailover(t *testing.T) {
	healthy := serve(t, answer(model.Receipt{}))
	var refused atomic.Int32
	unready := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	_, err := connect(t, stoppedServer()+", "+healthy).Submit(t.Context(), model.Submission{})
	require.NoError(t, err, "a request that was never sent may go elsewhere")

	c := connect(t, unready+","+healthy)
	for range 3 {
		_, err := c.Status(t.Context())
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, refused.Load(), "the client stays with the server that answers")
}

func TestFollowCrossesAttemptsAndOutages(t *testing.T) {
	var requests, lookups atomic.Int32
	output := storedOutput("first try\n", "", "third try\n")
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch n := requests.Add(1); {
		case n >= 3 && n <= 5:
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/api/v1/tasks/t1/output":
			output(w, r)
		case lookups.Add(1) == 1:
			answer(taskAfter(1, model.TaskQueued))(w, r)
		default:
			answer(taskAfter(3, model.TaskSucceeded))(w, r)
		}
	})
	outages := 0
	c := connect(t, url, client.WithRetryTime(0), client.WithOutageHandler(func(error) { outages++ }))
	got := map[int]string{}
	for piece, err := range c.Follow(t.Context(), "t1", 0) {
		require.NoError(t, err)
		got[piece.Attempt] += string(piece.Data)
	}
	assert.Equal(t, map[int]string{1: "first try\n", 3: "third try\n"}, got)
	assert.Equal(t, 1, outages)
}

func TestFollowEndsForATaskThatNeverRan(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/api/v1/tasks/t1", answer(taskAfter(0, model.TaskSkipped)))
	mux.Handle("/api/v1/tasks/t1/output", answer(model.Output{Ended: true}))
	for piece, err := range connect(t, serve(t, mux.ServeHTTP)).Follow(t.Context(), "t1", 0) {
		t.Errorf("got %v, %v", piece, err)
	}
}

func TestWaitEndsOnARefusalOrWithItsContext(t *testing.T) {
	var refusal *client.Error
	_, err := connect(t, serve(t, http.NotFound)).WaitTask(t.Context(), "t1")
	require.ErrorAs(t, err, &refusal)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = connect(t, stoppedServer()).WaitJob(ctx, "j1")
	require.ErrorIs(t, err, context.DeadlineExceeded)
}
