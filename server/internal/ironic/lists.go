package ironic

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
)

// entry is a node or a port.
type entry interface {
	id() (id string, created time.Time)
	// show returns at least the wanted fields that exist. Nil asks for all.
	show(r *request, wanted []string) (object, error)
}

// collection describes the list of one kind of entry.
type collection struct {
	name string
	// short has the fields that are shown unless others are asked for.
	short []string
	// filters has the parameters that pick entries, and others lists those that the caller reads.
	filters  map[string]filter
	others   []string
	sortKeys []string
}

// filter turns a parameter's value into a test.
type filter func(want string) (test, error)

// test is a condition on the text of a field. An entry passes if it holds for any of the fields.
type test struct {
	fields []string
	holds  func(value string) bool
}

func (t test) passes(shown object) bool {
	return slices.ContainsFunc(t.fields, func(field string) bool { return t.holds(shown.text(field)) })
}

// matches picks the entries with a field that goes with the parameter.
func matches(goes func(value, want string) bool, fields ...string) filter {
	return func(want string) (test, error) {
		return test{fields, func(value string) bool { return goes(value, want) }}, nil
	}
}

func equals(fields ...string) filter {
	return matches(func(value, want string) bool { return value == want }, fields...)
}

// of makes a filter check its parameter, and give it the usual spelling.
func (f filter) of(parse func(string) (string, error)) filter {
	return func(given string) (test, error) {
		want, err := parse(given)
		if err != nil {
			return test{}, err
		}
		return f(want)
	}
}

// isSet picks the entries that have a field, or those that lack it.
func isSet(field string) filter {
	return matches(func(value, want string) bool { return strconv.FormatBool(value != "") == want }, field).of(aFlag)
}

// lacks is the filter by something of which hostd has none.
func lacks(what string) filter {
	return func(string) (test, error) { return test{}, faultf(http.StatusNotFound, "hostd has no %s", what) }
}

func aFlag(word string) (string, error) {
	value, err := parseFlag(word)
	return strconv.FormatBool(bool(value)), err
}

// aUUID refuses an empty one, which would otherwise pick every entry that has none.
func aUUID(given string) (string, error) {
	id, err := uuid.Parse(given)
	if err != nil {
		return "", badRequest("%.80q is not a UUID", given)
	}
	return id.String(), nil
}

func oneOf(words ...string) func(string) (string, error) {
	return func(word string) (string, error) {
		if !slices.Contains(words, word) {
			return "", badRequest("%.40q is none of: %s", word, strings.Join(words, ", "))
		}
		return word, nil
	}
}

// wantedFields reads the parameter fields. It is nil if there is none.
func wantedFields(query url.Values) []string {
	if query.Get("fields") == "" {
		return nil
	}
	return strings.Split(strings.Join(query["fields"], ","), ",")
}

// listedFields returns the fields that a list is to show: those that the request names, or else short, or nil for all if it asks for detail.
func listedFields(query url.Values, detailByDefault bool, short []string) ([]string, error) {
	wanted := wantedFields(query)
	switch detail, err := parseFlag(cmp.Or(query.Get("detail"), strconv.FormatBool(detailByDefault))); {
	case err != nil:
		return nil, err
	case bool(detail) && wanted != nil:
		return nil, badRequest("fields and detail cannot be asked for together")
	case !bool(detail) && wanted == nil:
		return short, nil
	}
	return wanted, nil
}

// pick shows the wanted fields of an entry, and its links.
func pick(r *request, e entry, wanted []string) (object, error) {
	if wanted == nil {
		return e.show(r, nil)
	}
	all, err := e.show(r, append(slices.Clip(wanted), "links"))
	if err != nil {
		return nil, err
	}
	picked := object{"links": all["links"]}
	for _, field := range wanted {
		if picked[field] = all[field]; all[field] == nil {
			return nil, badRequest("there is no field %.40q", field)
		}
	}
	return picked, nil
}

func showOne(r *request, e entry) (object, error) {
	query := r.URL.Query()
	for parameter := range query {
		if parameter != "fields" {
			return nil, badRequest("there is no parameter %.40q", parameter)
		}
	}
	return pick(r, e, wantedFields(query))
}

// listing is what a request asks of a collection.
type listing struct {
	tests      []test
	wanted     []string
	sortKey    string
	descending bool
	limit      int
	marker     string
}

func (c collection) parse(r *request) (l listing, _ error) {
	query := r.URL.Query()
	for parameter := range query {
		var err error
		switch filter := c.filters[parameter]; {
		case filter != nil:
			var t test
			t, err = filter(query.Get(parameter))
			l.tests = append(l.tests, t)
		case parameter == "marker":
			l.marker, err = c.parseMarker(query.Get(parameter))
		case !slices.Contains(c.others, parameter) && !slices.Contains([]string{"fields", "detail", "limit", "sort_key", "sort_dir"}, parameter):
			err = badRequest("a list of %s takes no parameter %.40q", c.name, parameter)
		}
		if err != nil {
			return l, err
		}
	}
	wanted, badFields := listedFields(query, strings.HasSuffix(r.URL.Path, "/detail"), c.short)
	limit, badLimit := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(api.MaxPageSize)))
	direction := cmp.Or(query.Get("sort_dir"), "asc")
	l.wanted, l.sortKey, l.descending, l.limit = wanted, cmp.Or(query.Get("sort_key"), "id"), direction == "desc", min(limit, api.MaxPageSize)
	switch {
	case badFields != nil:
		return l, badFields
	case badLimit != nil || limit < 1:
		return l, badRequest("limit must be a number above zero")
	case direction != "asc" && !l.descending:
		return l, badRequest("sort_dir must be asc or desc")
	case l.sortKey != "id" && !slices.Contains(c.sortKeys, l.sortKey):
		return l, badRequest("%s cannot be sorted by %.40q", c.name, l.sortKey)
	}
	return l, nil
}

// parseMarker returns the id of the last entry of the previous page. That is a UUID, except for the conductor.
func (c collection) parseMarker(given string) (string, error) {
	if c.name == "conductors" {
		return given, nil
	}
	return parseUUID("the marker", given)
}

// row is an entry with its place in the order.
type row struct {
	entry
	key, uuid string
	created   time.Time
	passes    bool
}

// rank puts all the entries in order, since the marker can be one that no longer passes the tests.
func (l listing) rank(r *request, entries []entry) ([]row, error) {
	var needed []string
	for _, t := range l.tests {
		needed = append(needed, t.fields...)
	}
	if l.sortKey != "id" {
		needed = append(needed, l.sortKey)
	}
	rows := make([]row, len(entries))
	for i, e := range entries {
		var shown object
		if needed != nil {
			var err error
			if shown, err = e.show(r, needed); err != nil {
				return nil, err
			}
		}
		rows[i] = row{entry: e, key: shown.text(l.sortKey), passes: !slices.ContainsFunc(l.tests, func(t test) bool { return !t.passes(shown) })}
		rows[i].uuid, rows[i].created = e.id()
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(strings.Compare(a.key, b.key), a.created.Compare(b.created), strings.Compare(a.uuid, b.uuid))
	})
	if l.descending {
		slices.Reverse(rows)
	}
	return rows, nil
}

// maxPageBytes ends a page early, so that large nodes cannot make a reply take much memory.
const maxPageBytes = 8 << 20

// list returns a page of the entries that pass the request's filters.
func (c collection) list(r *request, entries []entry) (object, error) {
	l, err := c.parse(r)
	if err != nil {
		return nil, err
	}
	rows, err := l.rank(r, entries)
	if err != nil {
		return nil, err
	}
	if l.marker != "" {
		i := slices.IndexFunc(rows, func(candidate row) bool { return candidate.uuid == l.marker })
		if i < 0 {
			return nil, faultf(http.StatusNotFound, "the marker %s is none of the %s", l.marker, c.name)
		}
		rows = rows[i+1:]
	}
	reply, page, count := object{}, []byte("["), 0
	for _, row := range rows {
		if !row.passes {
			continue
		}
		shown, err := pick(r, row.entry, l.wanted)
		if err != nil {
			return nil, err
		}
		if count++; count > 1 {
			page = append(page, ',')
		}
		if page = shown.appendTo(page); count == l.limit || len(page) > maxPageBytes {
			query := r.URL.Query()
			query.Set("marker", row.uuid)
			next := r.url(r.URL.Path + "?" + query.Encode())
			// Some releases of gophercloud read only the one, and some only the other.
			reply["next"], reply[c.name+"_links"] = encode(next), encode([]link{{next, "next"}})
			break
		}
	}
	reply[c.name] = append(page, ']')
	return reply, nil
}
