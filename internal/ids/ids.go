// Package ids makes record ids that sort by the time of their making.
package ids

import (
	"encoding/base32"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"
)

// Kind is an id's prefix.
type Kind string

// Kinds.
const (
	Task  Kind = "t-"
	Host  Kind = "h-"
	Group Kind = "g-"
	Event Kind = "e-"
	Job   Kind = "j-"
	Token Kind = "k-"
)

var encoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// One sequence for the process keeps ids in order within a millisecond, and when the clock steps back.
var last struct {
	sync.Mutex
	millis int64
	serial uint32
}

// New returns an id that sorts after every other that this process has made.
func (k Kind) New() string {
	last.Lock()
	defer last.Unlock()
	if now := time.Now().UnixMilli(); now > last.millis {
		// The top bit stays clear, to leave room for counting up.
		last.millis, last.serial = now, rand.Uint32()>>1
	} else {
		last.serial++
	}
	return k.format(last.millis, last.serial)
}

// At returns the least id of that millisecond. Every process gets the same one.
func (k Kind) At(t time.Time) string { return k.format(max(t.UnixMilli(), 0), 0) }

func (k Kind) format(millis int64, serial uint32) string {
	raw := binary.BigEndian.AppendUint64(nil, uint64(millis))[2:]
	return string(k) + encoding.EncodeToString(binary.BigEndian.AppendUint32(raw, serial))
}
