package fleet_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/store"
)

func TestLargeOutputIsStoredOnceHoweverItIsResent(t *testing.T) {
	p := start(t)
	a := p.enrol("box", 1)
	id := p.submitOne("lab")
	attempt, whole := a.take(), make([]byte, 400<<10)
	for i := range whole {
		whole[i] = byte(i % 251)
	}
	// What a report leaves behind when its transaction fails.
	require.NoError(t, p.DB.Tasks.StoreOutput(p.ctx, []store.OutputPiece{{Task: id, Attempt: 1, Data: whole[:100<<10]}}))
	assert.Empty(t, must(p.View.Tasks.Output(p.ctx, id, 0, 0, false)).Data)
	for _, sent := range [][2]int{{0, 70 << 10}, {0, 80 << 10}, {10, 300 << 10}, {0, 200 << 10}, {300 << 10, 400 << 10}} {
		ack := a.report(protocol.Progress{Ref: attempt, Offset: int64(sent[0]), Output: whole[sent[0]:sent[1]]})
		assert.GreaterOrEqual(t, ack.Offset, int64(sent[1]))
	}
	assert.True(t, bytes.Equal(whole, must(p.View.Tasks.Output(p.ctx, id, 0, 0, false)).Data))
	assert.True(t, bytes.Equal(whole[75<<10:], must(p.View.Tasks.Output(p.ctx, id, 0, 75<<10, false)).Data))
}
