package etcd

import (
	"os"
	"strings"
	"testing"
)

func TestBadConfig(t *testing.T) {
	plain, secure := []string{"http://127.0.0.1:2379"}, []string{"https://127.0.0.1:2379"}
	for _, tc := range []struct {
		cfg  Config
		want string
	}{
		{Config{}, "1 to 16 endpoints"},
		{Config{Endpoints: []string{"127.0.0.1:2379"}}, "number 1 is not"},
		{Config{Endpoints: []string{plain[0], "http://u:hunter2@127.0.0.1:2379"}}, "number 2 is not"},
		{Config{Endpoints: []string{plain[0], secure[0]}}, "all http or all https"},
		{Config{Endpoints: plain, CACert: "ca.pem"}, "need https"},
		{Config{Endpoints: plain, Prefix: strings.Repeat("p", 257)}, "at most 256"},
		{Config{Endpoints: secure, Cert: "cert.pem"}, "go together"},
	} {
		if err := tc.cfg.Check(); err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
	if _, err := (Config{CACert: os.DevNull}).tls(); err == nil || !strings.Contains(err.Error(), "no PEM certificate") {
		t.Errorf("an empty authority gave %v", err)
	}
}
