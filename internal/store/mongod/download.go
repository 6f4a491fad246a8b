package mongod

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/pkg/errors"
)

// stallTimeout limits the time without data, not the whole download, so that slow links still work.
const stallTimeout = time.Minute

func download(ctx context.Context, source *url.URL, to io.Writer, limit int64, notify func(string)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errors.Errorf("nothing arrived for %s", stallTimeout)) })
	defer watchdog.Stop()

	err := fetch(ctx, source, to, limit, &progress{watchdog: watchdog, notify: notify})
	return errors.Wrapf(err, "downloading %s (%s selects a mirror)", source.Redacted(), mirrorVariable)
}

func fetch(ctx context.Context, source *url.URL, to io.Writer, limit int64, meter *progress) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errors.Errorf("the server answered %s", response.Status)
	}
	meter.total = response.ContentLength
	copied, err := io.Copy(io.MultiWriter(to, meter), io.LimitReader(response.Body, limit+1))
	if copied > limit {
		return errors.Errorf("the file is larger than %s", humanize.IBytes(uint64(limit)))
	}
	return err
}

// progress counts the bytes written to it, and announces each tenth of the total, if that is known.
type progress struct {
	watchdog    *time.Timer
	notify      func(string)
	done, total int64
}

func (p *progress) Write(chunk []byte) (int, error) {
	p.watchdog.Reset(stallTimeout)
	before := p.done
	p.done += int64(len(chunk))
	if p.total > 0 && 10*p.done/p.total > 10*before/p.total {
		p.notify(fmt.Sprintf("Downloaded %d%% of %s", 100*p.done/p.total, humanize.IBytes(uint64(p.total))))
	}
	return len(chunk), nil
}
