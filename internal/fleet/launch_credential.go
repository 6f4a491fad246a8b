package fleet

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// LaunchPrefix starts a launch credential, with which a launched machine's agent joins.
const LaunchPrefix = "ml_"

// LaunchCredential is signed rather than stored. A repeated launch therefore sends the provider the same request,
// and a database restored from before the launch still knows the machine for its own.
func (s *Settings) LaunchCredential(pool, host string) string {
	mac := hmac.New(sha256.New, []byte(s.Key))
	claim := LaunchPrefix + pool + "/" + host + "/"
	mac.Write([]byte(claim))
	return claim + hex.EncodeToString(mac.Sum(nil))
}

// OpenLaunchCredential returns the pool and host that a credential was signed for.
func (s *Settings) OpenLaunchCredential(credential string) (pool, host string, genuine bool) {
	pool, rest, _ := strings.Cut(strings.TrimPrefix(credential, LaunchPrefix), "/")
	host, _, _ = strings.Cut(rest, "/")
	return pool, host, hmac.Equal([]byte(credential), []byte(s.LaunchCredential(pool, host)))
}
