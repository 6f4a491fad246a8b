package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/mongodb/grip"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
)

const (
	noticeEvery = 2 * time.Second
	// noticeMargin is left after a task's kill grace, for its output and result to reach the server.
	noticeMargin = 15 * time.Second
	evictEvery   = 250 * time.Millisecond

	metadataTimeout = 2 * time.Second
)

// spotNotice is a provider's warning that it will take the machine back.
type spotNotice struct {
	Action string    `json:"action"`
	Time   time.Time `json:"time"`
}

func (n spotNotice) String() string {
	return fmt.Sprintf("spot notice to %s at %s", n.Action, n.Time.UTC().Format(time.RFC3339))
}

func (o *Options) checkSpotNoticeURL() error {
	switch parsed, err := url.Parse(o.SpotNoticeURL); {
	case o.SpotNoticeURL == "":
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return errors.Errorf("--spot-notice-url %q is not a URL: give the scheme and address of the instance metadata service", o.SpotNoticeURL)
	case !o.Launched:
		return errors.New("--spot-notice-url is for hosts that a provider launched: give --bootstrap, or leave it out")
	}
	return nil
}

// watchSpot waits for a notice, has the server told, and then stops each task as late as it safely can.
func (a *agent) watchSpot(ctx context.Context) {
	notice := awaitSpotNotice(ctx, newMetadataClient(a.options.SpotNoticeURL))
	if notice == nil {
		return
	}
	grip.Warningf(ctx, "this machine is being taken back: %s", notice)
	// This comes before any task is stopped, so that every report of a stopped task carries the notice.
	a.ledger.setReclaimed(notice.String())
	close(a.spotNoticed)
	for ; ctx.Err() == nil; pause(ctx, evictEvery) {
		a.ledger.evict(ctx, *notice)
	}
}

func (l *ledger) setReclaimed(notice string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reclaimed = notice
}

func (l *ledger) reclaimNotice() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reclaimed
}

// evict stops the attempts whose time is up.
func (l *ledger) evict(ctx context.Context, notice spotNotice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.attempts {
		if time.Until(notice.Time) <= a.KillGrace.Std()+noticeMargin {
			l.stop(ctx, protocol.Stop{Ref: a.Ref, Reason: "its host had a " + notice.String()})
		}
	}
}

// cancelOnSpotNotice returns the context for a poll. If the poll carries no spot notice, the context ends when one
// arrives, so that the server can be told at once.
func (a *agent) cancelOnSpotNotice(ctx context.Context, poll protocol.Poll) (context.Context, func()) {
	if a.spotNoticed == nil || poll.Reclaimed != "" {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-a.spotNoticed:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// newMetadataClient returns an IMDSv2 client for a base URL that checkSpotNoticeURL has accepted.
func newMetadataClient(base string) *imds.Client {
	// The service is local to this machine, so the client uses no proxy and follows no redirect.
	direct := &http.Client{
		Transport: &http.Transport{}, Timeout: metadataTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	parsed, _ := url.Parse(base)
	return imds.New(imds.Options{
		Endpoint: base,
		HTTPClient: smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
			request.URL.Path = path.Join(parsed.Path, request.URL.Path) // the SDK drops the endpoint's path
			return direct.Do(request)
		}),
		// --spot-notice-url is explicit, so it outranks an AWS_EC2_METADATA_DISABLED that was set for other programs.
		ClientEnableState: imds.ClientEnabled,
		EnableFallback:    aws.FalseTernary, // to IMDSv1
		Retryer:           aws.NopRetryer{}, // the caller asks again soon
	})
}

// awaitSpotNotice returns nil if ctx ends first.
func awaitSpotNotice(ctx context.Context, metadata *imds.Client) *spotNotice {
	for failing := false; ctx.Err() == nil; pause(ctx, noticeEvery) {
		notice, err := readSpotNotice(ctx, metadata)
		if notice != nil {
			return notice
		}
		if err != nil && !failing && ctx.Err() == nil {
			grip.Warningf(ctx, "spot notices cannot be read for now: %v", err)
		}
		failing = err != nil
	}
	return nil
}

// readSpotNotice returns nil and no error while there is no notice.
func readSpotNotice(ctx context.Context, metadata *imds.Client) (*spotNotice, error) {
	answer, err := metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: "spot/instance-action"})
	if refusal := new(smithyhttp.ResponseError); errors.As(err, &refusal) && refusal.HTTPStatusCode() == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, errors.WithStack(err)
	}
	body, _ := io.ReadAll(answer.Content) // the SDK has read it into memory
	var notice spotNotice
	if json.Unmarshal(body, &notice) != nil || notice.Action == "" || notice.Time.IsZero() {
		return nil, errors.Errorf("%.80q is not a notice with an action and a time", body)
	}
	return &notice, nil
}
