//go:build linux

package main

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// request is one case for a route.
type request struct {
	name string
	// tenant is in the path, and its operator asks. Without one an administrator asks, about the lender.
	tenant string
	// object is the {name} in the path.
	object, query string
	body          func() string
	status        int
	// bulk marks what only an administrator can ask for, and grows with the whole site. It is held to five times the bounds.
	bulk bool
}

const (
	ok       = http.StatusOK
	created  = http.StatusCreated
	accepted = http.StatusAccepted
	conflict = http.StatusConflict
	tooLarge = http.StatusRequestEntityTooLarge
	invalid  = http.StatusUnprocessableEntity
)

// object puts braces around pieces of JSON. A piece that is large is a function, so that it is made only when it is sent.
func object(start string, rest ...func() string) func() string {
	return func() string {
		text := start
		for _, piece := range rest {
			text += piece()
		}
		return "{" + text + "}"
	}
}

func text(s string) func() string { return func() string { return s } }

func times(n int, s string) func() string { return func() string { return strings.Repeat(s, n) } }

// refusals are the cases that every route gets. They do not count as its own.
func refusals(r route) []request {
	all := []request{{name: "8,000 unknown parameters", query: strings.ReplaceAll(repeat(8000, "q%d"), ",", "&"), status: invalid}}
	if r.Body == nil || r.ID == "upload-image" {
		return all
	}
	all[0].body = text("{}")
	return append(all,
		request{name: "12 million zeros", body: object(`"sshKeys":[`, times(12_000_000, "0,"), text("0]")), status: tooLarge},
		request{name: "9,000 levels", body: object("", times(9000, `"a":{`), times(9000, "}")), status: tooLarge},
		request{name: "23 MiB that are not UTF-8", body: object(`"name":"`, times(23<<20, "\xff"), text(`"`)), status: tooLarge},
	)
}

// firstBootCases are for a route whose body has first-boot data between before and after.
func firstBootCases(base request, before, after string) (all []request) {
	manyKeys := func(field string) func() string {
		return func() string {
			data := `{"links":[],` + repeat(99_990, `"%d":"`+strings.Repeat("m", 150)+`"`) + "}"
			// Without the empty user data, a rebuild would add what the host had.
			return `"userData":"","` + field + `":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"`
		}
	}
	for _, c := range []request{
		{name: "16 MiB of user data", body: userData, status: base.status},
		{name: "16 MiB of metadata in 100,000 keys", body: manyKeys("metaData"), status: base.status},
		{name: "16 MiB of network data in 100,000 keys", body: manyKeys("networkData"), status: base.status},
		{name: "19,900 keys of the wrong type", body: text(`"sshKeys":[` + repeat(19_900, "{}") + "]"), status: invalid},
		{name: "23 MiB of user data that is not base64", body: func() string { return `"userData":"` + strings.Repeat("!", 23<<20) + `"` }, status: invalid},
	} {
		base.name, base.body, base.status = c.name, object(before, c.body, text(after)), c.status
		all = append(all, base)
	}
	return all
}

var standardID = regexp.MustCompile(`^(list|watch|get|create|patch|delete)-(tenant|namespace|credential|image|profile|pool|host|claim|rollout|token|tombstone)s?(-of-tenant|-of-namespace)?$`)

// worstCases returns the costliest requests that we know for a route, or none if nobody has thought about it.
func (s *site) worstCases(r route) []request {
	if match := standardID.FindStringSubmatch(r.ID); match != nil {
		return append(standardCases(match[1], match[2]), s.ownCases(r.ID)...)
	}
	return s.ownCases(r.ID)
}

func standardCases(verb, kind string) []request {
	unmatched := "selector=" + url.QueryEscape(selector(7500, "none"))
	switch verb {
	case "list", "watch":
		all := []request{{name: "the largest objects", status: ok}, {name: "8 KB of selector that matches nothing", query: unmatched, status: ok}}
		if kind == "claim" || kind == "image" || kind == "namespace" {
			all = append(all, request{name: "the most objects", tenant: many, status: ok})
		}
		switch kind {
		case "claim":
			all = append(all, request{name: "a tenant's 64 MiB", tenant: large, status: ok})
		case "pool":
			all = append(all, request{name: "1,000 pools of every host", query: "selector=!l0", status: ok})
		}
		return all
	case "get":
		return []request{{name: "the largest object", object: "0fat0", status: ok}}
	case "create":
		return []request{
			{name: "the largest object", body: object(`"name":"new",`, fatMeta, text(specs[kind])), status: created},
			{name: "19,900 errors below the longest key", status: invalid, body: text(
				`{"spec":{"tenants":{"` + strings.Repeat("k", 1024) + `":{` + repeat(19_900, `"%d":0`) + "}}}}")},
		}
	case "patch":
		deep := strings.Repeat(`{"a":`, 28) + "{" + repeat(19_000, `"%d":"`+strings.Repeat("v", 200)+`"`) + strings.Repeat("}", 29)
		return []request{
			{name: "every annotation of the largest object", object: "0fat0", status: ok, body: func() string {
				return "{" + strings.ReplaceAll(fatMeta(), "u0001", "u0002") + "}"
			}},
			{name: "4 MiB at the greatest depth", object: "0fat0", body: text(`{"spec":` + deep + "}"), status: invalid},
		}
	}
	return []request{{name: "the largest object", object: "0fat0", status: accepted}}
}

func (s *site) ownCases(id string) []request {
	one := func(name, object string, status int, body string) []request {
		return []request{{name: name, object: object, status: status, body: text(body)}}
	}
	const fat = "the largest host"
	image := `"image":"` + imagePlace + `os",`
	longURL := imagePlace + strings.Repeat("p", 8000)
	longestRescue := `{"image":"` + longURL + `","checksum":"` + longURL + `","initrd":"` + longURL + `","kernelArgs":"` + strings.Repeat("a ", 512) + `"}`
	switch id {
	case "apply":
		return s.applyCases()
	case "create-claim":
		return firstBootCases(request{tenant: fresh, status: created}, claim("new", "")+`,"firstBoot":{`, "}")
	case "create-claim-batch":
		batch := func(name string, status int, selector string, rest ...func() string) request {
			return request{name: name, tenant: fresh, status: status, body: object(`"count":1000,`+claim("new", selector), rest...)}
		}
		note := func(size int) func() string { return text(`,"annotations":{"a":"` + strings.Repeat("a", size) + `"}`) }
		full := batch("1,000 more than the limit of pending claims", conflict, "none", note(15_000))
		full.tenant = many
		return append(firstBootCases(request{tenant: fresh, status: created}, `"count":1000,`+claim("new", "")+`,"firstBoot":{`, "}"), full,
			batch("1,000 with 8 KB of selector in 2,700 terms", invalid, strings.Repeat("!a,", 2700)+"b"),
			batch("1,000 that wait, with 8 KB of selector", created, selector(7500, "none")),
			batch("1,000 that are bound, with 8 KB of selector", created, selector(7500, "rack")),
			batch("1,000 with 256 KiB of annotations", tooLarge, "", note(256_000)),
			batch("1,000 with 15 KB of annotations and 16 MiB of user data", created, "", note(15_000), text(`,"firstBoot":{`), userData, text("}")),
			batch("1,000 with 220 annotations", created, "", text(`,"annotations":{`+repeat(220, `"%d":""`)+"}")))
	case "provision-host":
		return firstBootCases(request{object: "free", status: accepted}, image, "")
	case "rebuild-host":
		return firstBootCases(request{object: "running", status: accepted}, "", "")
	case "rebuild-claim":
		return append(firstBootCases(request{tenant: many, object: "bound", status: accepted}, "", ""),
			request{name: "keeping 16 MiB of user data", tenant: many, object: "bound", status: accepted})

	case "delete-claim-batch":
		return []request{
			{name: "1,000 bound claims that take 64 MiB", tenant: large, object: "batch", status: accepted},
			{name: "the same by force", tenant: large, object: "batch", query: "force=true", status: accepted},
		}
	case "delete-pool":
		return []request{{name: "with 64 MiB of bound claims and 5,000 pending", object: "metal", query: "evict=true", status: accepted}}
	case "delete-tenant", "delete-namespace":
		return []request{{name: "with every host", object: "default", query: "evict=true", status: accepted}}
	case "patch-pool":
		return one("another selector for 5,000 pending claims", "metal", ok, `{"spec":{"selector":"`+selector(7500, "rack")+`"}}`)
	case "list-hosts":
		return []request{{name: "a search that finds nothing", query: "find=192.0.2.1", status: ok}}

	case "adopt-host", "clean-host", "inspect-host", "retry-host":
		return one(fat, "free", accepted, "")
	case "register-host":
		return one(fat, "held", accepted, "")
	case "deprovision-host":
		return one(fat, "running", accepted, "")
	case "power-host":
		return one(fat, "running", accepted, `{"action":"reboot"}`)
	case "rescue-host":
		return one("refused, as a fake host boots no image", "running", invalid, longestRescue)
	case "unrescue-host":
		return one("refused, with no rescue", "running", conflict, "")
	case "boot-once-host":
		return one("refused, as a fake host has no boot device", "running", invalid, `{"device":"setup"}`)
	case "burn-in-host":
		return one("refused, as a fake host has no agent", "free", invalid, `{"seconds":60}`)
	case "get-host-burn-in-report":
		return one("refused, as there is none", "free", http.StatusNotFound, "")
	case "get-host-sel":
		return one(fat, "running", ok, "")
	case "locate-host":
		return one(fat, "running", ok, `{"on":true}`)
	case "move-host":
		return one(fat, "free", accepted, `{"tenant":"`+fresh+`","namespace":"default"}`)
	case "verify-login-host", "replace-hardware-host":
		return one(fat, "free", accepted, "")
	case "abort-host":
		return one("refused, with no work in hand", "free", conflict, "")
	case "reset-bmc-host", "get-host-console":
		return one("refused, as a fake host has none", "free", invalid, "")
	case "get-host-console-log":
		return one("refused, as it is not recorded", "free", conflict, "")
	case "change-password-host":
		return one("refused, as a fake host has none", "free", invalid, `{"password":"`+strings.Repeat("p", 1024)+`"}`)
	case "get-host-inventory", "get-host-explanation", "get-host-actions", "get-host-logs":
		return one(fat, "running", ok, "")
	case "get-hardware", "get-hardware-of-tenant", "get-hardware-of-namespace":
		return []request{{name: "every host", status: ok}, {name: "8 KB of selector that matches nothing", query: "selector=" + url.QueryEscape(selector(7500, "none")), status: ok}}
	case "get-host-bios", "get-host-firmware", "get-host-profile-draft":
		return one(fat, "running", ok, "")
	case "forget-changes-host":
		return one("refused, with nothing to forget", "running", conflict, "")
	case "get-host-drift", "get-host-conform-plan", "conform-host":
		return one("refused, as it names no profile", "running", conflict, "")
	case "get-host-events":
		return one("1,000 of the longest", "free", ok, "")

	case "power-claim":
		return []request{{name: "a large claim", tenant: large, object: "batch-1", body: text(`{"action":"reboot"}`), status: accepted}}
	case "rescue-claim":
		return []request{{name: "refused, as a fake host boots no image", tenant: large, object: "batch-1", body: text(longestRescue), status: invalid}}
	case "unrescue-claim":
		return []request{{name: "refused, with no rescue", tenant: large, object: "batch-1", status: conflict}}
	case "get-claim-console":
		return []request{{name: "refused, as a fake host has none", tenant: large, object: "batch-1", status: invalid}}
	case "get-claim-console-log":
		return []request{{name: "refused, as it is not recorded", tenant: large, object: "batch-1", status: conflict}}
	case "retry-claim":
		return one("refused, as it is not held", "0fat0", conflict, "")
	case "get-claim-inventory", "get-claim-events":
		return []request{{name: "a large claim", tenant: large, object: "batch-1", status: ok}}
	case "get-claim-explanation", "get-claim-actions":
		return append(one("the largest claim", "0fat0", ok, ""), request{name: "the last of 5,000 that wait", tenant: many, object: "c4999", status: ok})
	case "get-operation":
		return []request{{name: "the last of 5,000 that wait", tenant: many, object: s.Operation, status: ok}}

	case "create-rollout":
		return one("every host, with 8 KB of selector", "", created, wideRollout("new"))
	case "plan-rollout":
		return append(one("every host, with 8 KB of selector", "", ok, wideRollout("new")), request{
			name: "1,000 large claims", tenant: large, status: ok, body: text(`{"name":"new","spec":{"claims":true,"selector":"!none",` + rolledImage + "}}"),
		})
	case "get-rollout", "get-rollout-targets":
		return one("a target for every host", "wide", ok, "")
	case "delete-rollout":
		return one("a target for every host", "wide", accepted, "")
	case "pause-rollout", "resume-rollout", "abort-rollout":
		return one("refused, as it has ended", "0fat0", conflict, "")

	case "retry-image":
		return one("refused, as it awaits its file", "0fat0", conflict, "")
	case "upload-image":
		return []request{{name: "512 MiB", tenant: many, object: "i0", body: times(512<<20, "u"), status: ok}}
	case "list-erasures", "list-erasures-of-tenant":
		return []request{{name: "a full page", status: ok}, {name: "a serial number that none has", query: "serial=none", status: ok}}
	case "get-erasure":
		return one("the first", "1", ok, "")
	case "create-backup":
		return []request{{name: "an administrator's copy of the whole store", status: ok}}
	case "list-offers":
		return []request{{name: "1,000 pools of every host, and 1,000 images", tenant: many, status: ok}}
	case "list-audit", "get-metrics", "get-health", "get-readiness", "get-caller", "get-erasure-key", "list-drivers", "list-ramdisks", "list-leases":
		return one("on the full site", "", ok, "")
	}
	return nil
}

func (s *site) applyCases() []request {
	apply := func(name, tenant string, status int, query string, n int, item string) request {
		return request{name: name, tenant: tenant, status: status, query: query, body: func() string { return `{"items":[` + repeat(n, "{"+item+"}") + "]}" }}
	}
	bulk := func(q request) request {
		q.name, q.bulk = "an administrator's "+q.name, true
		return q
	}
	const writes, dry = "allowWrites=true", "dryRun=true"
	newHost := `"kind":"Host","labels":{"rack":"r","serial":"n%d"},` + host("n%d")
	largeItem := `"kind":"Namespace","name":"n%d","annotations":{` + repeat(1000, `"%d":"`+strings.Repeat("a", 250)+`"`) + "}"
	const relabel = `"kind":"Host","name":"h%d","labels":{"new":"n%d"}`
	return append(firstBootCases(request{tenant: fresh, query: writes, status: ok}, `"items":[{"kind":"Claim",`+claim("new", "")+`,"firstBoot":{`, "}}]"),
		apply("5,000 new hosts", "", ok, "", 5000, newHost),
		apply("a label on 5,000 hosts", "", ok, "", min(s.Hosts, 5000), relabel),
		apply("5,000 new namespaces, past the limit", fresh, conflict, dry, 5000, `"kind":"Namespace","name":"n%d"`),
		apply("5,000 items that are refused", fresh, invalid, "", 5000, `"kind":"Pool","name":"n%d","spec":{"selector":"`+strings.Repeat("(", 800)+`"}`),
		apply("one item of 23 MiB at the greatest depth", fresh, tooLarge, "", 1,
			`"kind":"Pool","name":"n","spec":`+strings.Repeat(`{"a":`, 28)+`[null,"`+strings.Repeat("a", 23<<20)+`"]`+strings.Repeat("}", 28)),
		apply("99,000 empty items", fresh, invalid, "", 99_000, ""),
		apply("1,000 claims that are bound, with 4 KB of selector each", fresh, ok, writes, 1000, `"kind":"Claim",`+claim("n%d", selector(3800, "serial!=s%d"))),
		apply("1,000 claims that look for an image", fresh, invalid, writes, 1000, `"kind":"Claim","name":"n%d","spec":{"pool":"metal","image":"none"}`),
		apply("16 new objects of 256 KB", fresh, ok, dry, 16, largeItem),
		apply("90 new objects of 256 KB", fresh, tooLarge, dry, 90, largeItem),
		apply("a label on 4 MiB of claims", large, ok, "", 64, `"kind":"Claim","name":"batch-%n","labels":{"a":"b"}`),
		apply("no annotations on four of the largest objects", "", ok, "", 4, `"kind":"Pool","name":"0fat%d","annotations":null`),
		bulk(apply("25,000 new hosts", "", ok, "", 25_000, newHost)),
		bulk(apply("999,000 empty items", "", invalid, "", 999_000, "")),
	)
}
