//go:build browser

package browser

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestLiveListAndFilters(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	p := s.open()
	p.shows(".empty", "no hosts yet")
	s.addFake("web-10", "rack=a")
	s.addFake("web-2", "rack=b")
	must(s.Namespaces(api.Default).Create(ctx, api.NewScope{NewMeta: api.NewMeta{Name: "lab"}}, always))(t)
	s.add(api.Scope{Tenant: api.Default, Namespace: "lab"}, "sick", "fake://sick?fail=identify:CredentialsRejected", "rack=a")
	p.rows("sick", "web-2", "web-10")
	p.lists("[role=row][data-sick] [data-width=name]", "sick")

	s.finish(s.Hosts(home).Provision(ctx, "web-2", anImage, always))
	p.click(".chip[data-key=provisioned]")
	p.rows("web-2")
	p.click(".chip[data-key=attention]")
	p.rows("sick")
	p.click(".chip[data-key=attention]")
	p.click("[name=labels]")
	p.press("rack in (a")
	p.shows(".total", "Want k=v")
	p.press(",c)")
	p.rows("sick", "web-10")
	p.click("[name=q]")
	p.press("FAKE-web") // a serial number
	p.rows("web-10")

	// The link has the filters, and not the secret.
	p.await("location.hash === '#/hosts?labels=rack+in+%%28a%%2Cc%%29&q=FAKE-web'")
	p.do(chromedp.Reload())
	p.rows("web-10")
	p.goTo("#/hosts?namespace=default/default")
	p.rows("web-2", "web-10")
	s.finish(s.Hosts(home).Delete(ctx, "web-2", api.DeleteOptions{}, always))
	p.rows("web-10")

	sets := []map[string]string{{}, {"a": "1"}, {"a": "2", "b": ""}, {"a": "x y", "example.com/c": "3"}}
	for _, text := range []string{
		"", "a", "!a", "a=1", "a==1", "a!=1", " a = x y ", "b=", "a in (1, 2)", "a notin (1),b", "example.com/c=3,!b", "constructor",
		"a,", "=1", "a=1=2", "a in (1", "a on (1)", "a b",
	} {
		want := "refused"
		if selector, err := api.ParseSelector(text); err == nil {
			want = ""
			for _, set := range sets {
				want += fmt.Sprint(selector.Matches(set))
			}
		}
		if got := eval[string](p, fmt.Sprintf("import('./selector.js').then((m) => m.parseSelector(%q)).then((f) => f ? %s.map(f).join('') : 'refused')",
			text, must(json.Marshal(sets))(t))); got != want {
			t.Errorf("the selector %q gives %s on the page, and %s in the daemon", text, got, want)
		}
	}
}

func TestKeyboard(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"db-1", "web-1", "web-2"} {
		s.addFake(name)
	}
	p := s.open()
	p.rows("db-1", "web-1", "web-2")
	p.press("/web")
	p.rows("web-1", "web-2")
	p.press(kb.ArrowDown + kb.ArrowDown)
	const cursor = "document.getElementById(document.activeElement.getAttribute('aria-activedescendant'))"
	p.await("%[1]s.textContent.startsWith('web-2') && getComputedStyle(%[1]s).outlineStyle === 'solid'", cursor)
	p.press(kb.Enter)
	p.shows(".detail h2", "web-2")
	p.shows(".detail dd", "64 GiB")
	p.await("document.querySelector('.explanation b')?.textContent")
	p.shows(".timeline", "available")
	p.await("[...document.querySelectorAll('input, select, button, a')].every((n) => n.ariaLabel || n.textContent)")

	p.press(kb.Tab + kb.Tab + kb.Enter)
	p.shows("dialog", "Power on web-2?")
	p.press(kb.Tab + kb.Enter)
	p.shows(".outcome", "done")
	p.shows("[aria-selected=true] .power", "on")
	if got := must(s.Hosts(home).Get(t.Context(), "web-2"))(t).Status.Power; got != api.PowerOn {
		t.Errorf("web-2 is %s", got)
	}
	p.await("document.activeElement.closest('.detail')") // although its button has gone
	p.press(kb.Escape)
	p.await("document.querySelector('.detail').hidden && %s.textContent.startsWith('web-2')", cursor)

	const paper = "getComputedStyle(document.querySelector('.bar')).backgroundColor"
	light := eval[string](p, paper)
	p.click("#theme")
	p.await("%s !== %q", paper, light)
}

func TestTenThousandHosts(t *testing.T) {
	const hosts, mostElements = 10000, 1500
	s := newSite(t)
	items := make([]api.ApplyItem, hosts)
	for i := range items {
		name := fmt.Sprint("n-", i+1)
		items[i] = api.ApplyItem{Kind: api.KindHost, Ref: home.Ref(name), Spec: fmt.Appendf(nil, `{"bmc":{"address":"fake://%s"},"inspect":"none"}`, name)}
	}
	p := s.open()
	p.shows(".empty", "no hosts yet")
	must(s.Apply(t.Context(), home, items, api.ApplyOptions{}))(t)
	p.shows(".chip", "10,000 available")
	p.do(chromedp.Reload()) // by pages this time, and not by the watch
	p.shows(".chip", "10,000 available")
	for _, step := range []struct{ keys, name string }{{"/" + kb.ArrowDown, "n-1"}, {kb.End, "n-10000"}, {"/n-777", "n-777"}} {
		p.press(step.keys)
		p.lists("[data-cursor] [data-width=name]", step.name)
		if n := eval[int](p, "document.querySelectorAll('*').length"); n > mostElements {
			t.Errorf("at %s the page has %d elements", step.name, n)
		}
	}
	p.shows(".total", "11 of 10,000")
	t.Logf("clearing the filter took %.0f ms", eval[float64](p, `import('./route.js').then(({amend}) => {
		const start = performance.now();
		amend({q: ''});
		document.body.getBoundingClientRect();
		return performance.now() - start;
	})`))
}

func TestMarkupStaysText(t *testing.T) {
	const markup = "<marquee><u>x</u></marquee>&lt;"
	s, ctx := newSite(t), t.Context()
	if err := sim.BuildRamdisk(filepath.Join(s.RamdiskDir, api.Default)); err != nil {
		t.Fatal(err)
	}
	rack := must(sim.Start(sim.Config{Dir: t.TempDir(), Hosts: 1, Disks: []int64{64 << 20}, EditHardware: func(i *api.Inventory) {
		i.Disks[0].Model, i.Disks[0].Serial = markup, markup
	}}))(t)
	t.Cleanup(func() { _ = rack.Close() })
	bmc := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, `{"error": {"code": "Base.1.0.GeneralError", "message": "`+markup+`"}}`)
	}))
	t.Cleanup(bmc.Close)
	enrol := func(name, address string) api.Operation {
		return api.Operation{ID: must(s.Hosts(home).Create(ctx, api.NewHost{
			NewMeta: api.NewMeta{Name: name, Labels: map[string]string{"note": markup}},
			Spec:    api.HostSpec{BMC: api.BMC{Address: address}}, Login: new(rack.Hosts[0].Login()),
		}, always))(t).Status.Operation}
	}
	enrol("rude", "redfish-virtualmedia+"+bmc.URL)
	s.finish(enrol("real", rack.Hosts[0].BMC), nil)
	s.finish(s.Hosts(home).Clean(ctx, "real", api.Clean{Mode: api.CleanMetadata}, always))

	p := s.open()
	for name, places := range map[string][]string{
		"rude": {".row .label", ".row .problem", ".explanation", ".timeline"},
		"real": {".detail .label", ".detail td", ".log"},
	} {
		p.goTo("#/hosts?open=default/default/" + name)
		for _, place := range places {
			p.shows(place, markup)
		}
		p.lists("marquee, u")
	}
	p.goTo("#/hosts?open=" + "%3Cu%3Ex&namespace=%3Cu%3Ex")
	p.shows(".detail h2", "<u>x")
	p.lists("u")
}

func TestAHeldHostSaysSo(t *testing.T) {
	s := newSite(t)
	s.addFake("db")
	s.finish(s.Hosts(home).Adopt(t.Context(), "db", always))
	must(s.Hosts(home).Patch(t.Context(), "db", client.Patch{Spec: map[string]any{"held": true}}, always))(t)
	p := s.open()
	p.shows("[role=row] [data-width=rest] .muted", "held")
	p.goTo("#/hosts?open=default/default/db")
	p.shows("dl", "hostd starts nothing by itself")
}
