package spec

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding/unicode"
)

// MaxFileBytes limits a file, and the body of an API request.
const MaxFileBytes = 8 << 20

// readText returns a file as UTF-8 with \n line ends and no byte order mark.
func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileBytes+1))
	if err != nil {
		return "", errors.WithStack(err)
	}
	if len(data) > MaxFileBytes {
		return "", syntaxErrorf(position{}, "the file is larger than %d MiB: split it", MaxFileBytes>>20)
	}
	if order, ok := utf16Order(data); ok {
		if data, err = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data); err != nil || bytes.ContainsRune(data, utf8.RuneError) {
			return "", syntaxErrorf(position{}, "the file is damaged UTF-16: save it again as UTF-8")
		}
	}
	text := strings.TrimLeft(string(data), "\uFEFF")
	text = strings.TrimSuffix(text, "\x1a") // the end-of-file mark of old Windows tools
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	return text, checkCharacters(text)
}

// utf16Order goes by the byte order mark, or by the zero half of a first character that is ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	if len(data) < 2 {
		return unicode.BigEndian, false
	}
	if data[0] == 0xFF && data[1] == 0xFE || data[0] != 0 && data[1] == 0 {
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, data[0] == 0xFE && data[1] == 0xFF || data[0] == 0 && data[1] != 0
}

func checkCharacters(text string) error {
	for offset, r := range text {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)):
			return syntaxErrorf(newCursor(text).moveTo(offset), "byte 0x%02X is not UTF-8: save the file as UTF-8", text[offset])
		case r < ' ' && r != '\n' && r != '\t':
			return syntaxErrorf(newCursor(text).moveTo(offset),
				"control character %U is not allowed: remove it, and save the file as UTF-8 text", r)
		}
	}
	return nil
}

// cursor turns rising byte offsets into positions, in one pass over the text.
type cursor struct {
	text   string
	offset int
	at     position
}

func newCursor(text string) *cursor { return &cursor{text: text, at: position{1, 1}} }

func (c *cursor) moveTo(offset int) position {
	for ; c.offset < offset; c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.at = position{c.at.line + 1, 1}
		} else if utf8.RuneStart(b) {
			c.at.column++
		}
	}
	return c.at
}
