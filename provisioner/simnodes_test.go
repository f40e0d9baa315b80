package provisioner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/internal/store"
)

func init() {
	simGoals = append(simGoals,
		"node made", "host taken as a node", "node changed with no record", "node changed with two requests", "node deployed", "node moved",
		"node's change refused: Conflict", "node's change refused: AlreadyExists", "node's change refused: InUse", "node's change refused: WrongState",
		"node's change refused: Unavailable", "crash after a node's change", "host with the name of a node",
		"node deleted", "node deleted while it runs", "node deleted during a job", "node's delete refused as stale",
	)
}

// simNode is what the last acknowledged change has stored with a host.
type simNode struct {
	nodeapi.Record
	fields []byte
}

// simTransaction follows one change of a node, whose actor has a name that no other has.
type simTransaction struct {
	actor   string
	commits int
}

// count is for every commit. A crash can come between any two, so a change that takes two is not all or nothing.
func (t *simTransaction) count(writes []store.Write) {
	if t != nil && slices.ContainsFunc(writes, func(w store.Write) bool { return bytes.Contains(w.Value, []byte(t.actor)) }) {
		t.commits++
	}
}

// someRecord draws its keys from few, among them the names of hosts, so that they collide.
func (s *simulation) someRecord(uuid string) *nodeapi.Record {
	few := func(prefix string) string { return fmt.Sprint(prefix, s.dice.IntN(3)) }
	r := &nodeapi.Record{Node: api.Node{UUID: uuid, Name: anyOf(s.dice, "", few("node"), few("h"))}, Instance: anyOf(s.dice, "", "", few("instance"))}
	for range anyOf(s.dice, 0, 0, 1, 2) {
		r.Ports = append(r.Ports, nodeapi.Port{UUID: few("port"), MAC: few("02:ff:00:00:00:0")})
	}
	return r
}

// storeNode makes a change, and fails unless that is stored in one commit if it is acknowledged, and in none otherwise.
func (s *simulation) storeNode(scope api.Scope, what string, c nodeapi.Change) (after *nodeapi.Node, stored *simNode) {
	t := &simTransaction{actor: fmt.Sprintf("client-%x", s.dice.Uint64())}
	if c.Record != nil {
		c.Fields, what = fmt.Appendf(nil, "%q", t.actor), fmt.Sprint(what, ", with the keys ", c.Record.Keys())
	}
	var refusal error
	s.transaction = t
	after, ok := simAsk(s, what, func(ctx context.Context, p *Provisioner) (n *nodeapi.Node, _ error) {
		n, refusal = p.Nodes(scope).Change(ctx, Call{Actor: t.actor}, c)
		return n, refusal
	})
	s.transaction, ok = nil, ok && !c.DryRun
	if refusal != nil {
		s.reached["node's change refused: "+string(api.AsError(refusal).Code)] = true
	}
	// A change with no record may be one that changes nothing.
	if t.commits > 1 || (t.commits == 1 && !ok) || (t.commits == 0 && ok && c.Record != nil) {
		s.failf("%s took %d commits, and its answer was %v", what, t.commits, refusal)
	}
	switch {
	case !ok:
		return nil, nil
	case c.Record != nil:
		stored = &simNode{*c.Record, c.Fields}
		stored.UUID = cmp.Or(stored.UUID, after.UID)
	}
	return after, stored
}

// createNode enrols a machine as a node.
func (s *simulation) createNode(scope api.Scope, what string, request api.NewHost) *simObject {
	n, stored := s.storeNode(scope, what+" as a node", nodeapi.Change{Spec: request.Spec, Login: request.Login, Record: s.someRecord(anyOf(s.dice, "", "uuid0", "uuid1"))})
	if n == nil {
		return nil
	}
	host := s.note(*n.Meta)
	host.node, s.reached["node made"] = stored, true
	return host
}

// readNode returns the host as a node, now and then as it was at an earlier read. It is nil if the host is being deleted.
func (s *simulation) readNode(host *simObject) (n *nodeapi.Node, stale bool) {
	if host.read == nil || !s.oneIn(5) {
		uuid := host.UID
		if host.node != nil {
			uuid = host.node.UUID
		}
		host.read = s.daemon.p.Nodes(host.Scope).Find(nodeapi.Key{Kind: nodeapi.ByUUID, Value: uuid})
	}
	return host.read, host.read != nil && host.read.Version != s.storedHost(host.machine).Version
}

// changeNode edits a host and asks things of it, in one change.
func (s *simulation) changeNode(host *simObject) {
	n, stale := s.readNode(host)
	if n == nil {
		return
	}
	m, before, shown := host.machine, s.storedHost(host.machine), host.shown.code
	c := nodeapi.Change{Of: n, Spec: *n.Spec, DryRun: s.oneIn(12)}
	if host.node != nil {
		c.Record = s.someRecord(host.node.UUID)
	} else if !s.oneIn(4) {
		c.Record = s.someRecord("")
	}
	if s.oneIn(3) {
		c.Spec.Cleaning = anyOf(s.dice, api.CleanNone, api.CleanMetadata, api.CleanFull)
	}
	if s.oneIn(6) {
		c.Login = &api.Login{Username: "admin", Password: api.Secret(fmt.Sprintf("node-%x", s.dice.Uint64()))}
	}
	var verbs []api.Verb
	if host.shown.step != "" && s.oneIn(2) {
		verbs = append(verbs, api.VerbAbort)
	}
	if !s.oneIn(4) {
		verbs = append(verbs, anyOf(s.dice, s.likelyVerbs(host)...))
	}
	for _, verb := range verbs {
		c.Requests = append(c.Requests, nodeapi.Request{
			Verb: verb, IfStopped: verb == api.VerbRetry, Provision: s.orderFor(m), Power: s.powerRequest(), Clean: api.Clean{Mode: anyOf(s.dice, api.CleanMetadata, api.CleanFull)},
		})
	}
	what := fmt.Sprintf("%s: change the node, stale=%t dry=%t cleaning=%s login=%t %v", m.name, stale, c.DryRun, c.Spec.Cleaning, c.Login != nil, verbs)
	if s.oneIn(12) {
		s.breakStore()
	}
	after, stored := s.storeNode(host.Scope, what, c)
	if after == nil {
		return
	}
	if stale || after.Claimed && before.Binding != nil {
		s.failf("%s was changed as a node from a stale read, or under a claim", m.name)
	}
	for goal, met := range map[string]bool{
		"host taken as a node": stored != nil && host.node == nil, "node changed with no record": stored == nil, "node changed with two requests": len(verbs) > 1,
		"node deployed": stored != nil && slices.Contains(verbs, api.VerbProvision),
	} {
		s.reached[goal] = s.reached[goal] || met
	}
	if m.disturbedAt = time.Now(); stored != nil {
		host.node = stored
		s.noteHold(host, before)
	}
	if s.setCleaning(host, c.Spec.Cleaning); c.Login != nil {
		s.resume(host, true)
	}
	if s.oneIn(8) {
		s.next(func(s *simulation) {
			s.reached["crash after a node's change"] = true
			s.restart("crash", upTo(s.dice, time.Second))
		})
	}
	for _, r := range c.Requests {
		s.noteOperation(host, r.Verb)
		s.noteRequest(host, r, shown)
	}
	if other := s.some(api.KindHost); host.renamed() && other != nil && other != host && s.oneIn(2) { // this makes room for a host with the node's name
		s.delete(other, api.DeleteOptions{Force: true})
		s.createHost()
	}
}

// renamed reports whether a host's node has a name that another host can take.
func (o *simObject) renamed() bool {
	return o.node != nil && o.node.Name != "" && o.node.Name != o.Name
}

// deleteNode often gives the machine work first.
func (s *simulation) deleteNode(host *simObject) {
	m := host.machine
	if s.oneIn(2) {
		s.useHost(host)
		for n := 0; n < 40 && host.shown.state != api.StateProvisioned && !m.job.running; n++ {
			s.pass(upTo(s.dice, time.Second))
		}
	}
	if !host.goneAt.IsZero() {
		return
	}
	n, stale := s.readNode(host)
	if n == nil {
		return
	}
	var refusal error
	if _, ok := simAsk(s, m.name+": delete the node", func(ctx context.Context, p *Provisioner) (op api.Operation, _ error) {
		op, refusal = p.Nodes(host.Scope).Delete(ctx, Call{}, n)
		return op, refusal
	}); !ok {
		s.reached["node's delete refused as stale"] = s.reached["node's delete refused as stale"] || errors.Is(refusal, nodeapi.ErrStale)
		return
	}
	if stale || s.claimOn(host) != nil {
		s.failf("%s was deleted as a node from a stale read, or under a claim", m.name)
	}
	for goal, met := range map[string]bool{
		"node deleted": true, "node deleted while it runs": n.Life.State == api.StateProvisioned && m.power == api.PowerOn, "node deleted during a job": m.job.running,
	} {
		s.reached[goal] = s.reached[goal] || met
	}
	opts := api.DeleteOptions{KeepRunning: true}
	s.promise(host, opts, s.deadline(host, opts))
	host.nodeDeletedAt = time.Now()
	s.next(anyOf(s.dice, idle, (*simulation).breakBMC, (*simulation).restartSomehow, s.someInterruption()), (*simulation).createHost)
}

// leftAlone reports whether the host's node has been deleted, and hostd has had the time to stop its work.
func (o *simObject) leftAlone() bool {
	return !o.nodeDeletedAt.IsZero() && time.Since(o.nodeDeletedAt) > simCancelTime
}

// checkNodes fails unless every host is as its last acknowledged change left it, and each key finds the node that has it.
func (s *simulation) checkNodes() {
	for _, host := range s.every(api.KindHost) {
		h, nodes, name := s.storedHost(host.machine), s.daemon.p.Nodes(host.Scope), host.machine.name
		if h == nil || h.Life.Deleting() {
			continue
		}
		if h.Spec.Held != host.onHold || h.Spec.Cleaning != host.cleaning || (h.Node == nil) != (host.node == nil) {
			s.failf("the spec of %s, or whether it is a node, is not as it was acknowledged", name)
			return
		}
		keys := []nodeapi.Key{{Kind: nodeapi.ByUUID, Value: host.UID}}
		if host.node != nil {
			keys = host.node.Keys()
		} else if n := nodes.Find(keys[0]); n != nil && n.PlainName != "" {
			keys = append(keys, nodeapi.Key{Kind: nodeapi.ByName, Value: n.PlainName})
		} else {
			s.reached["host with the name of a node"] = true
		}
		for _, key := range keys {
			if n := nodes.Find(key); n == nil || n.UID != host.UID {
				s.failf("the %s %s is that of %s, and does not find its node", key.Kind, key.Value, name)
				return
			}
		}
		if host.node == nil {
			continue
		}
		n := nodes.Find(keys[0])
		if fields, err := nodes.Fields(n); err != nil || !bytes.Equal(fields, host.node.fields) || !reflect.DeepEqual(n.Record.Keys(), keys) {
			s.failf("the node of %s is not as it was acknowledged", name)
		}
	}
}
