package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	byteOrderMark = "\uFEFF"
	// sniffBytes is how much of a file decides whether it is text.
	sniffBytes = 512
	// maxPreamble is how many lines may come before the data.
	maxPreamble = 1000
)

// readText returns the content as UTF-8 with no byte order mark. Lines end in \n, or in \r\n if the file mixes both.
func (c *collector) readText(r io.Reader) (string, error) {
	source, err := unzip(&limitedReader{source: r})
	if err != nil {
		return "", err
	}
	var decoded io.Reader = source
	head, _ := source.Peek(sniffBytes) // the copy below meets any error again
	if wide := wideEncoding(head); wide != nil {
		decoded = wide.NewDecoder().Reader(source)
	} else if err := checkIsText(head); err != nil {
		return "", err
	}
	text, err := readAll(decoded)
	if err != nil {
		return "", err
	}
	text = strings.TrimRight(strings.TrimLeft(text, byteOrderMark), "\x1a\x00")
	if !utf8.ValidString(text) {
		c.note("the file is not UTF-8, so names are read as Windows-1252")
		if text, err = charmap.Windows1252.NewDecoder().String(text); err != nil {
			return "", errors.WithStack(err)
		}
	}
	if strings.TrimSpace(text) == "" {
		return "", errors.New("the file is empty")
	}
	// Where lines end in \n, a \r belongs to someone's text.
	if end := strings.IndexAny(text, "\r\n"); end >= 0 && text[end] == '\r' {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	return text, nil
}

func readAll(r io.Reader) (string, error) {
	data, err := io.ReadAll(r)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "", errors.New("the file is cut short: fetch or compress it again")
	}
	return string(data), errors.WithStack(err)
}

func unzip(r io.Reader) (*bufio.Reader, error) {
	source := bufio.NewReader(r)
	if magic, _ := source.Peek(2); string(magic) != "\x1f\x8b" {
		return source, nil
	}
	unzipped, err := gzip.NewReader(source)
	if err != nil {
		return nil, errors.Wrap(err, "the gzip data is damaged")
	}
	return bufio.NewReader(&limitedReader{source: unzipped}), nil
}

// limitedReader fails beyond MaxBytes, and repeats any error.
type limitedReader struct {
	source io.Reader
	read   int
	err    error
}

func (l *limitedReader) Read(p []byte) (n int, err error) {
	if l.err != nil {
		return 0, l.err
	}
	n, l.err = l.source.Read(p)
	if l.read += n; l.read > MaxBytes {
		l.err = errors.Errorf("it holds more than %d MiB: cut it to a shorter period", MaxBytes>>20)
	}
	return n, l.err
}

// wideEncoding goes by the byte order mark, or by the zero halves of ASCII characters.
func wideEncoding(head []byte) encoding.Encoding {
	if len(head) < 4 {
		return nil
	}
	switch {
	case string(head[:4]) == "\xff\xfe\x00\x00":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case string(head[:4]) == "\x00\x00\xfe\xff":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case string(head[:2]) == "\xff\xfe", head[0] != 0 && head[1] == 0 && head[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case string(head[:2]) == "\xfe\xff", head[0] == 0 && head[1] != 0 && head[2] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

func checkIsText(head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return errors.New("it is a workbook or a zip archive: save the sheet as CSV, or unpack the archive")
	case bytes.IndexByte(head, 0) >= 0:
		return errors.New("it is not text: give a CSV, Standard Workload Format or JSON file, plain or gzipped once")
	}
	return nil
}

// unfence removes the marks around text that was copied from Markdown.
func unfence(text string) string {
	const fence = "```"
	fenced, found := strings.CutPrefix(strings.TrimSpace(text), fence)
	if _, inside, _ := strings.Cut(fenced, "\n"); found {
		return "\n" + strings.TrimSuffix(inside, fence)
	}
	return text
}

// blank keeps only the line ends, so that later lines keep their numbers.
func blank(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }

// checkLines applies the limits before any time goes into parsing.
func checkLines(text string) error {
	if strings.Count(text, "\n") > MaxRows+maxPreamble {
		return tooManyRows()
	}
	number := 0
	for line := range strings.Lines(text) {
		if number++; len(line) > MaxLineBytes {
			return errors.Errorf("line %d is longer than %d MiB: a trace has one task on each line", number, MaxLineBytes>>20)
		}
	}
	return nil
}

// clip shortens a value for a message.
func clip(text string) string {
	const most = 80
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}
