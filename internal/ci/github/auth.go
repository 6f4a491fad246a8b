package github

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/bradleyfalzon/ghinstallation/v2"
	api "github.com/google/go-github/v88/github"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

const maxSecretBytes = 64 << 10

// readSecret never quotes the content.
func readSecret(setting, path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", errors.Errorf("%s %s is not a plain file", setting, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Wrapf(err, "reading %s on the server", setting)
	}
	defer func() { _ = file.Close() }()
	secret, err := spec.ReadSecret(io.LimitReader(file, maxSecretBytes+1))
	switch {
	case err != nil || len(secret) > maxSecretBytes:
		return "", errors.Errorf("%s %s is not text of at most %s", setting, path, model.Bytes(maxSecretBytes))
	case secret == "":
		return "", errors.Errorf("%s %s is empty", setting, path)
	case setting != "private_key_file" && strings.ContainsAny(secret, "\r\n"):
		return "", errors.Errorf("%s %s has several lines: leave only the secret in it", setting, path)
	}
	return secret, nil
}

// checkFiles reads the files that the settings name, so that a mistake shows when they are applied.
func checkFiles(path string, settings *model.GitHub) (problems spec.Problems) {
	check := func(setting string, err error) {
		if err != nil {
			problems = append(problems, spec.Problem{Path: path + "." + setting, Message: err.Error()})
		}
	}
	_, err := readSecret("webhook_secret_file", settings.WebhookSecretFile)
	check("webhook_secret_file", err)
	if settings.AppID == 0 {
		_, err = readSecret("token_file", settings.TokenFile)
		check("token_file", err)
	} else {
		_, err = appTransport(settings, nil)
		check("private_key_file", err)
	}
	return problems
}

func appTransport(settings *model.GitHub, base http.RoundTripper) (*ghinstallation.AppsTransport, error) {
	key, err := readSecret("private_key_file", settings.PrivateKeyFile)
	if err != nil {
		return nil, err
	}
	app, err := ghinstallation.NewAppsTransport(base, settings.AppID, []byte(key))
	if err != nil {
		return nil, errors.Errorf("private_key_file %s is not an RSA key in PEM: use the file that the App's page gives", settings.PrivateKeyFile)
	}
	app.BaseURL = settings.APIURL
	return app, nil
}

// signer adds the token to each request. A token file is read every time, so it can be replaced under a running server.
type signer struct {
	client       *Client
	mutex        sync.Mutex
	installation *ghinstallation.Transport
}

// signingError keeps GitHub's answer to a request for a token from passing for its answer to the request itself.
type signingError struct{ error }

func (e signingError) Unwrap() error { return e.error }

func (s *signer) RoundTrip(r *http.Request) (*http.Response, error) {
	if home, err := url.Parse(s.client.settings.APIURL); err != nil || r.URL.Host != home.Host || r.URL.Scheme != home.Scheme {
		return nil, errors.Errorf("GitHub's API redirects to %s, which is not sent the token: correct api_url", r.URL.Host)
	}
	for renewed := false; ; renewed = true {
		token, source, err := s.token(r.Context())
		if err != nil {
			return nil, signingError{err}
		}
		signed := r.Clone(r.Context())
		signed.Header.Set("Authorization", "Bearer "+token)
		if r.GetBody != nil {
			if signed.Body, err = r.GetBody(); err != nil {
				return nil, errors.WithStack(err)
			}
		}
		response, err := s.client.RoundTrip(signed)
		if err != nil || response.StatusCode != http.StatusUnauthorized || source == nil || renewed {
			return response, err
		}
		// An App's token can be revoked, or expire early by our clock.
		_ = response.Body.Close()
		s.forget(source)
	}
}

func (s *signer) forget(source *ghinstallation.Transport) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.installation == source {
		s.installation = nil
	}
}

func (s *signer) token(ctx context.Context) (token string, source *ghinstallation.Transport, err error) {
	if settings := &s.client.settings; settings.AppID == 0 {
		token, err = readSecret("token_file", settings.TokenFile)
		return token, nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.installation == nil {
		if s.installation, err = s.client.install(ctx); err != nil {
			return "", nil, err
		}
	}
	if token, err = s.installation.Token(ctx); err != nil {
		s.installation = nil // the key may have been replaced, or the App installed anew
		if refusal := new(ghinstallation.HTTPError); errors.As(err, &refusal) && refusal.Response != nil {
			_ = refusal.Response.Body.Close()
		}
	}
	return token, s.installation, errors.Wrap(err, "getting the App's token")
}

func (c *Client) install(ctx context.Context) (*ghinstallation.Transport, error) {
	app, err := appTransport(&c.settings, c.asApp())
	if err != nil {
		return nil, err
	}
	if c.settings.InstallationID != 0 {
		return ghinstallation.NewFromAppsTransport(app, c.settings.InstallationID), nil
	}
	asApp, err := c.connect(app)
	if err != nil {
		return nil, err
	}
	var found *api.Installation
	if c.repo == "" {
		found, _, err = asApp.Apps.GetOrganizationInstallation(ctx, c.owner)
	} else {
		found, _, err = asApp.Apps.GetRepositoryInstallation(ctx, c.owner, c.repo)
	}
	if err != nil {
		return nil, errors.Wrapf(err, "finding where App %d is installed", c.settings.AppID)
	}
	return ghinstallation.NewFromAppsTransport(app, found.GetID()), nil
}
