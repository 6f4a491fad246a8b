package mongod

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"

	"github.com/pkg/errors"
)

const (
	maxLogSize     = 8 << 20
	maxQuotedLines = 3
	maxQuotedBytes = 600

	// listeningLogID marks the line "Waiting for connections".
	listeningLogID = `"id":23016,`
)

// runLog is the part of the log file that one run of mongod wrote. mongod
// appends to the file itself: through a pipe, a suspended owner would block it.
type runLog struct {
	path   string
	offset int64
}

func openLog(path string) (*os.File, runLog, error) {
	if err := trimLog(path); err != nil {
		return nil, runLog{}, err
	}
	log := runLog{path: path, offset: fileSize(path)}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return file, log, errors.Wrap(err, "opening mongod's log")
}

// trimLog empties an oversized log in place, and keeps its end beside it.
func trimLog(path string) error {
	if fileSize(path) <= maxLogSize {
		return nil
	}
	saveErr := os.WriteFile(path+".1", runLog{path: path}.read(), 0o600)
	// Truncate even if saving failed: the likely cause is a full disk.
	if err := os.Truncate(path, 0); err != nil {
		return errors.Wrap(err, "trimming mongod's log")
	}
	return errors.Wrap(saveErr, "saving the older part of mongod's log")
}

func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// read returns the run's last maxLogSize bytes, or as many as can be read.
func (l runLog) read() []byte {
	file, err := os.Open(l.path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	start := max(l.offset, fileSize(l.path)-maxLogSize)
	content, _ := io.ReadAll(io.NewSectionReader(file, start, maxLogSize))
	return content
}

func (l runLog) showsListening() bool { return bytes.Contains(l.read(), []byte(listeningLogID)) }

// quoteErrors quotes the first errors in mongod's output; later ones are their
// consequences.
func quoteErrors(output []byte) string {
	var found []string
	for line := range bytes.Lines(output) {
		text := errorText(bytes.TrimSpace(line))
		if len(text) > maxQuotedBytes {
			text = strings.ToValidUTF8(text[:maxQuotedBytes], "") + "…"
		}
		if text != "" {
			found = append(found, text)
		}
		if len(found) == maxQuotedLines {
			break
		}
	}
	return strings.Join(found, "; ")
}

func errorText(line []byte) string {
	var entry struct {
		Severity   string          `json:"s"`
		Message    string          `json:"msg"`
		Attributes json.RawMessage `json:"attr"`
	}
	if json.Unmarshal(line, &entry) != nil {
		// The dynamic loader and the option parser write plain text.
		return string(line)
	}
	if entry.Severity != "E" && entry.Severity != "F" {
		return ""
	}
	return strings.TrimSpace(entry.Message + " " + string(entry.Attributes))
}
