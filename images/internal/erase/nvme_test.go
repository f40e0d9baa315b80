package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/nvme"
)

const testSize = 1 << 30

// model is a controller. Its numbers are the specification's, written out so as not to share a mistake with the code.
type model struct {
	cmic, oacs, sanicap, fna byte
	active, allocated        []uint32
	// states are the answers to successive reads of the sanitize log. The last repeats.
	states  []byte
	changes []string
}

func (m *model) send(c nvme.Command) error {
	list := func(ids []uint32) {
		for i, id := range ids {
			le.PutUint32(c.Data[4*i:], id)
		}
	}
	switch {
	case c.Opcode == 0x06 && c.CDW10 == 1:
		c.Data[76], c.Data[256], c.Data[328], c.Data[516], c.Data[524] = m.cmic, m.oacs, m.sanicap, 32, m.fna
	case c.Opcode == 0x06 && c.CDW10 == 0:
		le.PutUint64(c.Data, testSize/4096)
		// Format 18, with metadata in line and protection of type 1 at its start.
		c.Data[26], c.Data[29], c.Data[128+4*18+2] = 0x32, 0x09, 12
	case c.Opcode == 0x06 && c.CDW10 == 2:
		list(m.active)
	case c.Opcode == 0x06 && c.CDW10 == 0x10:
		list(m.allocated)
	case c.Opcode == 0x02 && c.CDW10 == 0x7f0081:
		if c.Data[1], c.Data[2] = 0x80, m.states[0]; len(m.states) > 1 {
			m.states = m.states[1:]
		}
	default:
		m.changes = append(m.changes, fmt.Sprintf("%x %d %x", c.Opcode, c.Namespace, c.CDW10))
	}
	return nil
}

func TestNoMethodReachesAnotherNamespace(t *testing.T) {
	one, two := []uint32{1}, []uint32{1, 2}
	const sanitize, format = api.WipeNVMeSanitize, api.WipeNVMeFormat
	for name, c := range map[string]struct {
		model
		size int64
		want []api.WipeMethod
	}{
		"alone":                      {model{oacs: 2, sanicap: 3, fna: 3, active: one}, testSize, []api.WipeMethod{sanitize, sanitize, format}},
		"a neighbour":                {model{oacs: 2, sanicap: 3, active: two}, testSize, []api.WipeMethod{format}},
		"format reaches all":         {model{oacs: 2, fna: 1, active: two}, testSize, nil},
		"its erase reaches all":      {model{oacs: 2, fna: 2, active: two}, testSize, nil},
		"a detached neighbour":       {model{oacs: 8, sanicap: 2, active: one, allocated: two}, testSize, nil},
		"two ports, and known alone": {model{cmic: 2, oacs: 8, sanicap: 2, allocated: one}, testSize, []api.WipeMethod{sanitize}},
		"two ports, and no telling":  {model{cmic: 2, sanicap: 2, active: one}, testSize, nil},
		"a partition":                {model{oacs: 2, sanicap: 3, active: one}, testSize / 2, nil},
	} {
		d := namespace{c.send, 1}.drive(c.size)
		var got []api.WipeMethod
		for _, method := range d.Methods {
			got = append(got, method.Name)
		}
		if !slices.Equal(got, c.want) || c.changes != nil || (got == nil && d.Withheld == "") {
			t.Errorf("%s: got %v after %v, withholding %q; want %v", name, got, c.changes, d.Withheld, c.want)
		}
	}
}

func TestCommands(t *testing.T) {
	method := func(i int) func(Drive) func(context.Context, Progress) error {
		return func(d Drive) func(context.Context, Progress) error { return d.Methods[i].Run }
	}
	settle := func(d Drive) func(context.Context, Progress) error { return d.Settle }
	for name, c := range map[string]struct {
		pick    func(Drive) func(context.Context, Progress) error
		states  []byte
		changes []string
		fails   bool
	}{
		"block erase":             {method(0), []byte{2, 2, 1}, []string{"84 0 a"}, false},
		"crypto erase":            {method(1), []byte{2, 4}, []string{"84 0 c"}, false},
		"format keeps the layout": {method(2), []byte{0}, []string{"80 1 1332"}, false},
		"a failure is left":       {method(0), []byte{2, 3}, []string{"84 0 a", "84 0 1"}, true},
		"a stall ends":            {method(0), []byte{2}, []string{"84 0 a"}, true},
		"one under way":           {settle, []byte{2, 2, 1}, nil, false},
		"one that failed earlier": {settle, []byte{3}, []string{"84 0 1"}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, done := &model{oacs: 2, sanicap: 3, active: []uint32{1}, states: c.states}, 0.0
			err := c.pick(namespace{m.send, 1}.drive(testSize))(t.Context(), func(f float64) { done = f })
			if (err != nil) != c.fails || !slices.Equal(m.changes, c.changes) || len(m.states) != 1 || (done == 0.5) != (c.states[0] == 2) {
				t.Errorf("%s: got %v after %q, at %v; want %q", name, err, m.changes, done, c.changes)
			}
		})
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	m := &model{states: []byte{2}}
	if err := (namespace{m.send, 1}).settle(ctx, func(float64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
