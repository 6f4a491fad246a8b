package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

// Agents is a boot folder, as the source of the Linux agents that launched machines download.
type Agents string

func (dir Agents) open(arch string) (*os.File, error) {
	path, err := netboot.NewLibrary(string(dir)).AgentPath(model.Labels{netboot.ArchLabel: arch})
	if err != nil {
		return nil, fleet.Refuse(fleet.NotFound, "%s, and restart the server", err)
	}
	file, err := os.Open(path)
	return file, errors.Wrap(err, "reading the agent for linux/"+arch)
}

// Checksums returns the SHA-256 of each agent that can be read, by GOARCH.
func (dir Agents) Checksums() map[string]string {
	sums := map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		file, err := dir.open(arch)
		if err != nil {
			continue
		}
		hash := sha256.New()
		if _, err := io.Copy(hash, file); err == nil {
			sums[arch] = hex.EncodeToString(hash.Sum(nil))
		}
		_ = file.Close()
	}
	return sums
}

type binaryInput struct {
	Arch string `query:"arch" enum:"amd64,arm64" required:"true"`
}

func (s *service) binaryRoute(agents Agents) {
	operation := huma.Operation{
		Method: http.MethodGet, Path: base + "/agent/binary", OperationID: "agent-binary", Summary: "Download the Linux agent",
		Responses: map[string]*huma.Response{"200": {Description: "The executable.", Content: map[string]*huma.MediaType{
			"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}},
		}}},
	}
	allow(&operation, auth.DownloadAgent)
	huma.Register(s.api, operation, func(ctx context.Context, in *binaryInput) (*huma.StreamResponse, error) {
		file, err := agents.open(in.Arch)
		if err != nil {
			return nil, problem(ctx, operation.OperationID, err)
		}
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			defer func() { _ = file.Close() }()
			r, w := humago.Unwrap(stream)
			beginDownload(w)
			http.ServeContent(w, r, "", time.Time{}, file)
		}}, nil
	})
}
