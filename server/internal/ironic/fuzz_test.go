//go:build !race

package ironic

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// These tests are left out of `make race`, where their thousands of requests take long and show nothing more.

var (
	oddJSON = []string{
		`null`, `true`, `0`, `-1`, `1.5`, `99999999999999999999`, `1e999`, `""`, `" "`, `"/"`, `"//"`, `"~"`, `"-"`, `"\u0000"`, `"\ud800"`, `"%zz"`, `"[::"`, `"******"`,
		`[]`, `[null]`, `[[]]`, `[{}]`, `{}`, `{"":null}`, `{"password":{"a":null}}`, `"remove"`, `"/extra/a/0/-"`, `"/instance_info/"`, `"/driver_info"`,
		`"` + strings.Repeat("é", 3000) + `"`, "\"\xff\"",
	}
	oddWords = []string{"", ".", "..", "%00", "%ff", "%2f", "%0d%0a", "*", "-1", "0", "99999999999999999999", "detail", "null", "uuid,,links", "a=b;c", strings.Repeat("x", 3000)}

	// jsonValue finds a list or an object with no other in it, and jsonToken a key or a scalar.
	jsonValue = regexp.MustCompile(`\{[^{}[\]]*\}|\[[^{}[\]]*\]`)
	jsonToken = regexp.MustCompile(`"[^"]*"|true|false|null|\d+`)
	pathWord  = regexp.MustCompile(`[^/?&=]+`)
)

// mutator spoils requests that were nearly right, since those get furthest.
type mutator struct{ *rand.Rand }

func (m mutator) one(of ...string) string { return of[m.IntN(len(of))] }

// replace puts one of the choices in the place of one match.
func (m mutator) replace(in string, part *regexp.Regexp, choices []string) string {
	matches := part.FindAllStringIndex(in, -1)
	if matches == nil {
		return in + m.one(choices...)
	}
	at := matches[m.IntN(len(matches))]
	return in[:at[0]] + m.one(choices...) + in[at[1]:]
}

func (m mutator) body(body string) string {
	if m.IntN(4) == 0 {
		return m.replace(body, jsonValue, oddJSON)
	}
	return m.replace(body, jsonToken, oddJSON)
}

func (m mutator) request(method, path, body string) (_, _, _ string) {
	switch choice := m.IntN(10); {
	case choice == 0:
		method = m.one("GET", "HEAD", "PUT", "POST", "PATCH", "CONNECT")
	case choice == 1:
		path += m.one("?", "&") + m.one("limit", "marker", "fields", "sort_key", "node", "address", "%") + "=" + m.one(oddWords...)
	case choice == 2 && body != "":
		body = body[:m.IntN(len(body))]
	case choice == 3 || body == "":
		path = m.replace(path, pathWord, oddWords)
	default:
		body = m.body(body)
	}
	return method, path, body
}

// survive sends a request, and checks that whatever it gets is an answer which a client can read.
func (r *rig) survive(method, path, body string) {
	if _, err := url.Parse("http://localhost" + path); err != nil { // the HTTP server would refuse it
		return
	}
	what := fmt.Sprintf("%s %.200s %.600s", method, path, body)
	defer func() {
		if cause := recover(); cause != nil {
			r.t.Log(what)
			panic(cause)
		}
	}()
	switch got := r.send(method, path, body); {
	case got.status/100 != 2 && got.status/100 != 4:
		r.t.Errorf("%s\n\tgot %d %.300s", what, got.status, got.body)
	case got.body != "" && (!json.Valid([]byte(got.body)) || !utf8.ValidString(got.body)):
		r.t.Errorf("%s\n\tgot %.300q, which is not JSON", what, got.body)
	case got.status >= http.StatusBadRequest && (faultOf(got).text("faultstring") == "" || len(got.body) > 8<<10):
		r.t.Errorf("%s\n\tgot %d bytes, and no short reason: %.300s", what, len(got.body), got.body)
	}
}

func TestNoMutationOfTheScriptBreaksTheFront(t *testing.T) {
	s, m := readScript(t), mutator{rand.New(rand.NewPCG(1, 2))}
	withRig(t, func(r *rig) {
		for _, l := range s.lines {
			for range 6 {
				r.survive(m.request(l.method, l.path, l.body))
			}
			r.survive(l.method, l.path, l.body)
		}
		r.restart()
		r.must(http.StatusOK, "GET", "/nodes/detail", "")
	})
}

// What a node holds is read only when it is managed or deployed, which the script does only on fake hardware.
func TestNoMutationOfANodeBreaksItsLifecycle(t *testing.T) {
	const (
		byIPMI = `"driver": "ipmi", "driver_info": {"ipmi_address": "%s.invalid", "ipmi_port": 623, "ipmi_priv_level": "OPERATOR", "ipmi_username": "admin", "ipmi_password": "` + modelPassword + `"}`
		more   = `"automated_clean": true, "properties": {"capabilities": "boot_mode:uefi", "root_device": {"name": "s== /dev/sda", "size": ">= 10", "rotational": false}}`
		drive  = `{"target": "active", "configdrive": {"meta_data": {"hostname": "a", "public_keys": {"0": "key"}}, "network_data": {"links": []}, "user_data": "text"}}`
		clean  = `{"target": "clean", "clean_steps": [{"interface": "bios", "step": "apply_configuration", "args": {"settings": [{"name": "a", "value": "b"}]}}]}`
	)
	m := mutator{rand.New(rand.NewPCG(3, 4))}
	withRig(t, func(r *rig) {
		deployed := 0
		for round := range 120 {
			name := fmt.Sprint("n", round)
			node := r.newModel(name).nodeJSON(more)
			if round%2 == 0 {
				node = fmt.Sprintf(`{"name": %q, `+byIPMI+`, "instance_info": `+modelInstance+`}`, name, name)
			}
			bodies := []string{node, `{"target": "manage"}`, clean, `{"target": "manage"}`, `{"target": "provide"}`, drive}
			spoilt := []int{0, 0, 2, 5}[m.IntN(4)]
			bodies[spoilt] = m.body(bodies[spoilt])
			r.survive("POST", "/nodes", bodies[0])
			for _, body := range bodies[1:] {
				r.survive("PUT", "/nodes/"+name+"/states/provision", body)
				r.pass(2 * jobTime)
			}
			r.survive("GET", "/nodes/"+name+"/validate", "")
			deployed += strings.Count(r.pages("/nodes/detail", "nodes", "provision_state"), string(active))
			for id := range strings.FieldsSeq(r.pages("/nodes", "nodes", "uuid")) {
				r.must(http.StatusAccepted, "PUT", "/nodes/"+id+"/maintenance", "")
				r.must(http.StatusNoContent, "DELETE", "/nodes/"+id, "")
			}
		}
		if deployed < 10 {
			t.Errorf("only %d nodes were deployed, so the mutations do not get far", deployed)
		}
	})
}
