package client_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

func TestTheSlowHandlerHearsOfARequestThatIsStillWaiting(t *testing.T) {
	told := make(chan struct{})
	c := connect(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		<-told
		answer(model.Status{Paused: true})(w, r)
	}), client.WithSlowHandler(time.Millisecond, func() { close(told) }))
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	assert.True(t, status.Paused)
}

func TestAWaitForOutputIsNotSlow(t *testing.T) {
	var told atomic.Bool
	c := connect(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(100 * time.Millisecond)
		storedOutput("hi")(w, r)
	}), client.WithSlowHandler(time.Millisecond, func() { told.Store(true) }))
	for _, err := range c.Follow(t.Context(), "t1", 0) {
		require.NoError(t, err)
		break
	}
	assert.False(t, told.Load())
	_, err := c.Output(t.Context(), "t1", 0, 0)
	require.NoError(t, err)
	assert.True(t, told.Load())
}
