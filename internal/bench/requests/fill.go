//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/internal/bench/daemon"
)

// The tenants.
const (
	// lender has the hosts, a thousand pools, and a page of the largest objects of each kind.
	lender = "default"
	// large has a bound batch whose annotations take it to its limit of metadata.
	large = "large"
	// many is at its limits of pending claims, namespaces and images.
	many = "many"
	// fresh has nothing, and so has room for anything.
	fresh = "fresh"
)

// imagePlace is never dialled: fake hosts fetch nothing, and the stored images all await an upload.
const imagePlace = "http://127.0.0.1:1/"

func namespace(tenant string) string { return "/v1/tenants/" + tenant + "/namespaces/default" }

// numbered replaces %d with i, and %n with the number after it.
func numbered(format string, i int) string {
	return strings.ReplaceAll(strings.ReplaceAll(format, "%d", strconv.Itoa(i)), "%n", strconv.Itoa(i+1))
}

// repeat joins n numbered pieces of text with commas.
func repeat(n int, format string) string {
	pieces := make([]string, n)
	for i := range pieces {
		pieces[i] = numbered(format, i)
	}
	return strings.Join(pieces, ",")
}

// fatMeta has as many annotations as a request can bring, as large as they can be, in bytes that JSON spells in six.
func fatMeta() string {
	return `"labels":{` + repeat(64, `"l%d":"`+strings.Repeat("v", 253)+`"`) + `},"annotations":{` + repeat(19_000, `"%d":"`+strings.Repeat(`\u0001`, 8)+`"`) + "}"
}

// selector has the most terms and about so many bytes, and every host passes all the terms but the last.
func selector(size int, last string) string {
	values := min(size/6, 255)
	return repeat(30, "!no%d") + ",rack notin (" + repeat(values, strings.Repeat("x", size/values-4)+"%d") + ")," + last
}

// claim is the start of a claim's JSON, up to the end of its spec.
func claim(name, selector string) string {
	return fmt.Sprintf(`"name":%q,"spec":{"pool":"metal","image":%q,"selector":%q}`, name, imagePlace+"os", selector)
}

// rolledImage is what the host rolled has, so that a rollout of it is accepted and rebuilds nothing.
var rolledImage = fmt.Sprintf(`"image":"%sos","checksum":"%064d"`, imagePlace, 0)

// wideRollout is a rollout that matches rolled and all but one of the numbered hosts.
func wideRollout(name string) string {
	return fmt.Sprintf(`{"name":%q,"spec":{%s,"selector":"%s,!l0,serial notin (s0,%s)"}}`, name, rolledImage, repeat(30, "!no%d"), repeat(250, strings.Repeat("x", 25)+"%d"))
}

func host(name string) string {
	return `"name":"` + name + `","spec":{"bmc":{"address":"fake://` + name + `"}}`
}

// userData is the most that a deployment can have.
func userData() string { return `"userData":"` + strings.Repeat("dXVk", (16<<20)/3) + `"` }

// specs has what each kind needs besides a name and its metadata.
var specs = map[string]string{ //nolint:gosec // the login of no machine
	"tenant": "", "namespace": "", "token": `,"spec":{"role":"viewer"}`, "credential": `,"spec":{"username":"u","password":"p"}`,
	"image": `,"spec":{"upload":true}`, "profile": `,"spec":{}`, "pool": `,"spec":{}`, "host": `,"spec":{"bmc":{}}`,
	"claim":   `,"spec":{"pool":"metal","image":"` + imagePlace + `os","selector":"none"}`,
	"rollout": `,"spec":{"selector":"rolled",` + rolledImage + "}",
}

func collection(kind string) string {
	return cmp.Or(map[string]string{"tenant": "/v1", "token": "/v1", "namespace": "/v1/tenants/" + lender}[kind], namespace(lender)) + "/" + kind + "s"
}

// fill makes the site as an administrator, and keeps its store for restart, unless an earlier run has done that.
func (s *site) fill(ctx context.Context) (err error) {
	if kept, err := os.ReadFile(s.filled() + ".json"); err == nil {
		s.stop()
		return json.Unmarshal(kept, &s.made)
	}
	// each sends n numbered requests.
	each := func(n int, method, path, body string) {
		if err == nil {
			_, err = s.daemon.Share(ctx, func(i int) bool { return i < n }, func(c *daemon.Client, i int) error {
				return c.Call(method, numbered(path, i), numbered(body, i), nil)
			})
		}
	}
	settle := func() {
		if err == nil {
			err = s.settle(ctx)
		}
	}
	c := s.daemon.Client(ctx)
	defer c.Close()
	s.Tokens = map[string]string{}
	for _, tenant := range []string{"", large, many, fresh} {
		spec := `{"role":"admin"}`
		if tenant != "" {
			spec = `{"role":"operator","tenant":"` + tenant + `"}`
			each(1, "POST", "/v1/tenants", `{"name":"`+tenant+`"}`)
		}
		var token struct{ Status struct{ Secret string } }
		err = cmp.Or(err, c.Call("POST", "/v1/tokens", `{"name":"t`+tenant+`","spec":`+spec+"}", &token))
		s.Tokens[tenant] = token.Status.Secret
	}

	ns := namespace(lender)
	each(s.Hosts, "POST", ns+"/hosts", `{"labels":{"rack":"r","serial":"s%d"},`+host("h%d")+"}")
	each(1, "POST", ns+"/hosts", "{"+host("free")+"}")
	each(1, "POST", ns+"/hosts", "{"+host("running")+"}")
	each(1, "POST", ns+"/hosts", `{"name":"held","spec":{"held":true,"bmc":{"address":"fake://held"}}}`)
	each(1, "POST", ns+"/hosts", `{"labels":{"rolled":""},`+host("rolled")+"}")
	settle()
	each(1, "POST", ns+"/hosts/rolled/provision", "{"+rolledImage+"}")
	each(s.Hosts, "POST", ns+"/hosts/h%d/clean", "")
	each(1, "POST", ns+"/hosts/running/provision", `{"image":"`+imagePlace+`os",`+userData()+"}")
	each(1000, "PATCH", ns+"/hosts/free", `{"spec":{"maintenance":"%d`+strings.Repeat(`\u0001`, 1000)+`"}}`)
	each(1, "PATCH", ns+"/hosts/free", `{"spec":{"maintenance":""}}`)
	for _, name := range []string{"free", "running", "held"} {
		each(1, "PATCH", ns+"/hosts/"+name, "{"+fatMeta()+"}")
	}
	each(1, "POST", ns+"/pools", `{"name":"metal","spec":{"selector":"rack","tenants":{"*":{}}}}`)
	each(995, "POST", ns+"/pools", `{"name":"p%d","spec":{"selector":"`+selector(200, "serial!=s%d")+`","tenants":{"*":{}}}}`)
	settle()

	each(1, "POST", namespace(large)+"/claim-batches", `{"count":1000,`+claim("batch", "")+"}")
	each(1, "POST", namespace(many)+"/claims", `{"firstBoot":{`+userData()+"},"+claim("bound", "")+"}")
	settle()
	each(1000, "PATCH", namespace(large)+"/claims/batch-%n", `{"annotations":{"a":"`+strings.Repeat("a", 65_000)+`"}}`)
	each(5000, "POST", namespace(many)+"/claims", "{"+claim("c%d", selector(200, "none%d"))+"}")
	each(999, "POST", "/v1/tenants/"+many+"/namespaces", `{"name":"n%d"}`)
	each(1000, "POST", namespace(many)+"/images", `{"name":"i%d","spec":{"upload":true}}`)
	for kind, spec := range specs {
		each(4, "POST", collection(kind), `{"name":"0fat%d",`+fatMeta()+spec+"}")
	}
	each(1, "POST", ns+"/rollouts", wideRollout("wide"))
	each(1000, "POST", ns+"/hosts", `{"labels":{`+repeat(16, `"l%d":"`+strings.Repeat("v", 253)+`"`)+"},"+host("gone%d")+"}")
	each(1000, "DELETE", ns+"/hosts/gone%d?force=true", "")
	settle()

	c.Close() // it has been idle for long enough that the daemon may have closed it
	var pending struct{ Status struct{ Operation string } }
	if err := cmp.Or(err, c.Call("GET", namespace(many)+"/claims/c4999", "", &pending)); err != nil {
		return err
	}
	s.Operation = pending.Status.Operation
	s.stop()
	encoded, err := json.Marshal(s.made)
	return cmp.Or(err, os.Remove(filepath.Join(s.data(), "hostd.sock")), os.CopyFS(s.filled(), os.DirFS(s.data())), os.WriteFile(s.filled()+".json", encoded, 0o600))
}
