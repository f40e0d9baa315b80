package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// Options say what a file can leave out.
type Options struct {
	Scope api.Scope
	// Login completes a host's, and Credential stands in for one that is missing.
	Login      api.Login
	Credential string
	// ParseHints reads root disk hints that are written as K=V,K=V. It returns a merge
	// patch that replaces every hint.
	ParseHints func(string) (map[string]any, error)
}

// Place is a line of a file. Line zero is the whole file.
type Place struct {
	File string
	Line int
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Message is a fault or a note. It never holds a password.
type Message struct {
	Place
	Text string
}

func (m Message) String() string { return m.Place.String() + ": " + m.Text }

// Result is what the files hold. An item that has a fault is left out.
type Result struct {
	Items []api.ApplyItem
	// Places has where each item begins.
	Places        []Place
	Faults, Notes []Message
	// Blank says that the files held nothing that was understood, whether sound or not.
	Blank bool
}

// object is a JSON merge patch while it is put together.
type object map[string]any

// set puts a value at a path such as bmc.address.
func (o object) set(path string, value any) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		o[key] = value
		return
	}
	inner, ok := o[key].(object)
	if !ok {
		inner = object{}
		o[key] = inner
	}
	inner.set(rest, value)
}

func (o object) text(path string) string {
	if key, rest, nested := strings.Cut(path, "."); nested {
		inner, _ := o[key].(object)
		return inner.text(rest)
	}
	text, _ := o[path].(string)
	return text
}

func (o object) raw() json.RawMessage {
	if len(o) == 0 {
		return nil
	}
	data, _ := json.Marshal(o) // it holds only plain values
	return data
}

type identity struct {
	kind api.Kind
	api.Ref
}

// draft is an item that has been read.
type draft struct {
	identity
	at                        Place
	labels, annotations, spec object
	login                     api.Login
	firstBoot                 *api.FirstBoot
	metal3, broken            bool
}

// Reader collects the resources of several files.
type Reader struct {
	opts    Options
	drafts  []*draft
	secrets []*secret
	// declarations are what Metal3's resources have for profiles.
	declarations []declaration
	result       Result
	// repeats counts the places of each note, of which only the first is kept.
	repeats map[string]int
	file    string
	// spent is how much YAML has been walked, which aliases can multiply.
	spent int
	full  bool
	// emptyList is set by a list that says that there are no resources, as -o yaml can print.
	emptyList bool
}

// NewReader returns a reader that has read nothing.
func NewReader(opts Options) *Reader { return &Reader{opts: opts, repeats: map[string]int{}} }

// Takes reports whether a file that is found in a folder is one to read.
func Takes(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".csv", ".tsv"}, strings.ToLower(filepath.Ext(name)))
}

// Read takes in one file. Its form is told by its name, or else by its text.
func (r *Reader) Read(name string, data []byte) {
	if r.file = name; r.full {
		return
	}
	text, err := decodeText(data)
	switch extension := strings.ToLower(filepath.Ext(name)); {
	case err != nil:
		r.fault(0, "%v", err)
	case strings.TrimSpace(text) == "":
		r.note(0, "skipped: it is empty")
	case extension == ".csv" || extension == ".tsv":
		r.readInventory(text)
	case Takes(name) || looksLikeYAML(text):
		r.readDocuments(text)
	default:
		r.readInventory(text)
	}
}

func (r *Reader) fault(line int, format string, args ...any) {
	r.faultAt(Place{r.file, line}, format, args...)
}

func (r *Reader) faultAt(at Place, format string, args ...any) {
	if !r.full {
		r.result.Faults = append(r.result.Faults, Message{at, fmt.Sprintf(format, args...)})
	}
}

// giveUp ends all reading, for a limit.
func (r *Reader) giveUp(line int, format string, args ...any) {
	if !r.full {
		r.result = Result{}
		r.fault(line, format, args...)
		r.full = true
	}
}

func (r *Reader) note(line int, format string, args ...any) {
	r.noteAt(Place{r.file, line}, format, args...)
}

func (r *Reader) noteAt(at Place, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if r.repeats[text]++; r.repeats[text] == 1 && !r.full {
		r.result.Notes = append(r.result.Notes, Message{at, text})
	}
}

// draft adds an item that fill completes. Any fault on the way marks it broken.
func (r *Reader) draft(kind api.Kind, line int, fill func(*draft)) {
	const most = 2 * api.MaxApplyItems
	d := &draft{identity: identity{kind: kind}, at: Place{r.file, line}, labels: object{}, annotations: object{}, spec: object{}}
	faults := len(r.result.Faults)
	fill(d)
	if d.broken = len(r.result.Faults) > faults; d.Name == "" && !d.broken {
		r.fault(line, "this %s has no name", strings.ToLower(string(kind)))
		d.broken = true
	}
	if kind != api.KindTenant {
		d.Tenant = cmp.Or(d.Tenant, r.opts.Scope.Tenant)
		if kind != api.KindNamespace {
			d.Namespace = cmp.Or(d.Namespace, r.opts.Scope.Namespace)
		}
	}
	if r.drafts = append(r.drafts, d); len(r.drafts) > api.MaxApplyItems || len(r.result.Faults) > most {
		r.tooMany(line)
	}
}

func (r *Reader) tooMany(line int) {
	r.giveUp(line, "one apply takes up to %d resources, and there are more; split them up", api.MaxApplyItems)
}

// Finish joins up what the files held. The reader is of no use afterwards.
func (r *Reader) Finish() Result {
	r.addProfiles()
	if r.linkMetal3(); r.full {
		return r.result
	}
	broken := map[identity]bool{}
	for _, d := range r.drafts {
		if d.kind == api.KindHost && !d.broken {
			r.completeLogin(d)
		}
		if d.broken {
			broken[d.identity] = true
		}
	}
	first := map[identity]int{}
	for _, d := range r.drafts {
		// The daemon would only add that what the item needs is missing.
		if d.broken || broken[identity{api.KindCredential, d.Scope.Ref(d.spec.text("bmc.credential"))}] {
			continue
		}
		item := d.item()
		switch i, twice := first[d.identity]; {
		case !twice:
			first[d.identity] = len(r.result.Items)
			r.result.Items, r.result.Places = append(r.result.Items, item), append(r.result.Places, d.at)
		case reflect.DeepEqual(item, r.result.Items[i]):
			r.noteAt(d.at, "skipped: it repeats an earlier %s exactly", strings.ToLower(string(d.kind)))
		default:
			r.faultAt(d.at, "%s %.80q is also at %s, and the two differ", strings.ToLower(string(d.kind)), d.Name, r.result.Places[i])
		}
	}
	for i, note := range r.result.Notes {
		if more := r.repeats[note.Text] - 1; more > 0 {
			r.result.Notes[i].Text += fmt.Sprintf(" (and %d more like it)", more)
		}
	}
	r.result.Blank = len(r.result.Items)+len(r.result.Faults) == 0 && !r.emptyList
	return r.result
}

func (d *draft) item() api.ApplyItem {
	item := api.ApplyItem{
		Kind: d.kind, Ref: d.Ref, Labels: d.labels.raw(), Annotations: d.annotations.raw(), Spec: d.spec.raw(), FirstBoot: d.firstBoot,
	}
	if d.login != (api.Login{}) {
		item.Login = &d.login
	}
	return item
}

// completeLogin fills in a host's login from the options.
func (r *Reader) completeLogin(d *draft) {
	if d.login == (api.Login{}) {
		if d.spec.text("bmc.credential") != "" || d.spec.text("bmc.address") == "" {
			return
		}
		if r.opts.Credential != "" {
			d.spec.set("bmc.credential", r.opts.Credential)
			return
		}
	}
	d.login = api.Login{Username: cmp.Or(d.login.Username, r.opts.Login.Username), Password: cmp.Or(d.login.Password, r.opts.Login.Password)}
	switch {
	case d.login.Username != "" && d.login.Password == "":
		r.faultAt(d.at, "host %.80q has a username and no password; add one, or give --password-file", d.Name)
		d.broken = true
	case d.login.Username == "" && d.login.Password != "":
		r.faultAt(d.at, "host %.80q has a password and no username; add one, or give --username", d.Name)
		d.broken = true
	}
}
