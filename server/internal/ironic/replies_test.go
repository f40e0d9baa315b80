package ironic

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestShortCutsEncodeAsTheLibraryDoes(t *testing.T) {
	odd := object{"a \"key\"\n": encode([]int{1}), "nothing": nil, "": encode(object{})}
	library := func(o object) string { return string(encode(map[string]json.RawMessage(o))) }
	expect.Equal(t, "an object", string(odd.appendTo(nil)), library(odd))

	head := summary{states: states{State: "active"}, Name: "n", CreatedAt: moment(time.Unix(1, 0)), Links: []link{{"url", "self"}}}
	rest := details{stored: stored{fields: fields{Extra: odd, AutomatedClean: new(flag(true)), interfaces: interfaces{RAID: "agent"}}}}
	expect.Equal(t, "the summary", library(summaryEncoder.show(nil, head)), library(objectOf(head)))
	expect.Equal(t, "the details", library(detailsEncoder.show(nil, rest)), library(objectOf(rest)))
	expect.Equal(t, "some fields", library(summaryEncoder.show([]string{"name", "provision_state", "extra"}, head)), `{"name":"n","provision_state":"active"}`)
}
