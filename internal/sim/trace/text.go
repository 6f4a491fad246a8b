package trace

import (
	"bufio"
	"compress/gzip"
	"io"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText returns the content, unzipped and without its byte order mark. Bytes that are not UTF-8 are kept as they
// are, so that two names in a Windows code page stay different.
func readText(r io.Reader) (string, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return "", errors.Wrap(err, "the gzip data is damaged")
		}
	}
	limited := &io.LimitedReader{R: r, N: MaxBytes + 1}
	data, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	text := strings.TrimRight(string(data), "\x1a\x00")
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "", errors.New("the file is cut short: fetch or compress it again")
	case err != nil:
		return "", errors.WithStack(err)
	case limited.N == 0:
		return "", errors.Errorf("it holds more than %d MiB: cut it to a shorter period", MaxBytes>>20)
	case strings.TrimSpace(text) == "":
		return "", errors.New("the file is empty")
	case strings.Count(text[:min(len(text), 512)], "\x00") > 1:
		return "", errors.New("it is not UTF-8 text: save a workbook as CSV, unpack an archive, or save the text as UTF-8")
	}
	// Where lines end in \n, a \r belongs to someone's text.
	if end := strings.IndexAny(text, "\r\n"); end >= 0 && text[end] == '\r' {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	return text, nil
}

// clip shortens a value for a message.
func clip(text string) string {
	const most = 80
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}
