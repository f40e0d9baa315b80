package ironic

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// entry is a node or a port.
type entry interface {
	id() (uuid string, created time.Time)
	// show returns at least the wanted fields that exist. Nil asks for all.
	show(r *request, wanted []string) (object, error)
}

// collection describes the list of one kind of entry.
type collection struct {
	name string
	// short has the fields that are shown unless others are asked for.
	short []string
	// filters and flags are the fields that a parameter of the same name has to equal, and others the parameters that the caller reads.
	filters, flags, others []string
	sortKeys               []string
}

// test is a condition on the text of one field.
type test struct {
	field string
	holds func(value string) bool
}

// wantedFields reads the parameter fields. It is nil if there is none.
func wantedFields(query url.Values) []string {
	if query.Get("fields") == "" {
		return nil
	}
	return strings.Split(strings.Join(query["fields"], ","), ",")
}

// pick shows the wanted fields of an entry, and its links.
func pick(r *request, e entry, wanted []string) (object, error) {
	all, err := e.show(r, wanted)
	if err != nil || wanted == nil {
		return all, err
	}
	picked := object{"links": all["links"]}
	for _, field := range wanted {
		if picked[field] = all[field]; all[field] == nil {
			return nil, badRequest("there is no field %.40q", field)
		}
	}
	return picked, nil
}

func showOne(r *request, e entry) (object, error) { return pick(r, e, wantedFields(r.URL.Query())) }

// listing is what a request asks of a collection.
type listing struct {
	tests      []test
	wanted     []string
	sortKey    string
	descending bool
	limit      int
}

func (c collection) parse(r *request) (l listing, _ error) {
	query := r.URL.Query()
	for parameter := range query {
		want := query.Get(parameter)
		if slices.Contains(c.flags, parameter) {
			value, err := parseFlag(want)
			if err != nil {
				return l, err
			}
			want = strconv.FormatBool(bool(value))
		}
		switch {
		case slices.Contains(c.filters, parameter), slices.Contains(c.flags, parameter):
			l.tests = append(l.tests, test{parameter, func(value string) bool { return value == want }})
		case !slices.Contains(c.others, parameter) && !slices.Contains([]string{"fields", "detail", "limit", "marker", "sort_key", "sort_dir"}, parameter):
			return l, badRequest("a list of %s takes no parameter %.40q", c.name, parameter)
		}
	}
	detail, badDetail := parseFlag(cmp.Or(query.Get("detail"), strconv.FormatBool(strings.HasSuffix(r.URL.Path, "/detail"))))
	limit, badLimit := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(api.MaxPageSize)))
	direction := cmp.Or(query.Get("sort_dir"), "asc")
	l.wanted, l.sortKey, l.descending, l.limit = wantedFields(query), cmp.Or(query.Get("sort_key"), "id"), direction == "desc", min(limit, api.MaxPageSize)
	switch {
	case badDetail != nil:
		return l, badDetail
	case badLimit != nil || limit < 1:
		return l, badRequest("limit must be a number above zero")
	case direction != "asc" && !l.descending:
		return l, badRequest("sort_dir must be asc or desc")
	case l.sortKey != "id" && !slices.Contains(c.sortKeys, l.sortKey):
		return l, badRequest("%s cannot be sorted by %.40q", c.name, l.sortKey)
	case bool(detail) && l.wanted != nil:
		return l, badRequest("fields and detail cannot be asked for together")
	case !bool(detail) && l.wanted == nil:
		l.wanted = c.short
	}
	return l, nil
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
		needed = append(needed, t.field)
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
		rows[i] = row{entry: e, key: shown.text(l.sortKey), passes: !slices.ContainsFunc(l.tests, func(t test) bool { return !t.holds(shown.text(t.field)) })}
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

// list returns a page of the entries that pass the tests, and those of the request.
func (c collection) list(r *request, entries []entry, tests []test) (object, error) {
	l, err := c.parse(r)
	if err != nil {
		return nil, err
	}
	l.tests = append(l.tests, tests...)
	rows, err := l.rank(r, entries)
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	if marker := strings.ToLower(query.Get("marker")); marker != "" {
		i := slices.IndexFunc(rows, func(candidate row) bool { return candidate.uuid == marker })
		if i < 0 {
			return nil, api.Errorf(api.CodeNotFound, "the marker %.40q is none of the %s", marker, c.name)
		}
		rows = rows[i+1:]
	}
	reply, page, size := object{}, []json.RawMessage{}, 0
	for _, row := range rows {
		if !row.passes {
			continue
		}
		shown, err := pick(r, row.entry, l.wanted)
		if err != nil {
			return nil, err
		}
		page = append(page, encode(shown))
		if size += len(page[len(page)-1]); len(page) == l.limit || size > maxPageBytes {
			query.Set("marker", row.uuid)
			next := r.url(r.URL.Path + "?" + query.Encode())
			// Some releases of gophercloud read only the one, and some only the other.
			reply["next"], reply[c.name+"_links"] = encode(next), encode([]link{{next, "next"}})
			break
		}
	}
	reply[c.name] = encode(page)
	return reply, nil
}
