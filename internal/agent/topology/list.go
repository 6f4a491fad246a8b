package topology

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
)

const maxID = protocol.MaxCPUs - 1

func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 16)
	return int(id), err == nil && id <= maxID
}

// parseMask reads a bit mask such as "00000003,f0000000": words of 32 bits, the highest first.
func parseMask(text string) ([]int, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	var ids []int
	words := strings.Split(text, ",")
	slices.Reverse(words)
	for i, digits := range words {
		word, err := strconv.ParseUint(digits, 16, 32)
		if err != nil || word != 0 && i*32 > maxID {
			return nil, errors.Errorf("%.40q is not part of a mask of CPUs from 0 to %d", digits, maxID)
		}
		for ; word != 0; word &= word - 1 {
			ids = append(ids, i*32+bits.TrailingZeros64(word))
		}
	}
	return ids, nil
}
