package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// inputs are the expressions that decide what the node's objects hold.
func (n *Node) inputs() []*field {
	inputs := slices.Clone(n.fields)
	for _, d := range n.forEach {
		inputs = append(inputs, d.field)
	}
	return inputs
}

// sort orders the nodes: each comes after its dependencies, and otherwise in the order of declaration.
func (c *compiler) sort() {
	// waits counts each node's dependencies that have not been placed yet.
	waits := map[*Node]int{}
	dependents := map[*Node][]*Node{}
	for _, n := range c.Nodes {
		for _, f := range append(n.inputs(), n.includeWhen...) {
			n.DependsOn = append(n.DependsOn, f.reads...)
		}
		slices.SortFunc(n.DependsOn, func(a, b *Node) int { return cmp.Compare(a.index, b.index) })
		n.DependsOn = slices.Compact(n.DependsOn)
		waits[n] = len(n.DependsOn)
		for _, d := range n.DependsOn {
			dependents[d] = append(dependents[d], n)
		}
	}
	left := c.Nodes
	c.Nodes = nil
	for len(left) > 0 {
		i := slices.IndexFunc(left, func(n *Node) bool { return waits[n] == 0 })
		if i < 0 {
			c.failCycle(left)
			return
		}
		for _, n := range dependents[left[i]] {
			waits[n]--
		}
		c.Nodes = append(c.Nodes, left[i])
		left = slices.Delete(left, i, i+1)
	}
}

// failCycle names a cycle among nodes of which each depends on another.
func (c *compiler) failCycle(left []*Node) {
	var path []string
	n := left[0]
	for !slices.Contains(path, n.ID) {
		path = append(path, n.ID)
		n = n.DependsOn[slices.IndexFunc(n.DependsOn, func(d *Node) bool { return slices.Contains(left, d) })]
	}
	c.fail(n.ID, "", fmt.Errorf("dependencies form a cycle: %s -> %s", strings.Join(path[slices.Index(path, n.ID):], " -> "), n.ID))
}

// traceSecrets marks the nodes and expressions that a Secret's content can reach.
func (c *compiler) traceSecrets() {
	readsSecret := func(f *field) bool {
		return f != nil && slices.ContainsFunc(f.reads, func(n *Node) bool { return n.SecretName || (n.Secret && slices.Contains(f.Contents, n.ID)) })
	}
	for _, n := range c.Nodes {
		_, name := n.identity("name")
		_, namespace := n.identity("namespace")
		n.SecretName = readsSecret(name) || readsSecret(namespace) || slices.ContainsFunc(n.forEach, func(d dimension) bool { return readsSecret(d.field) })
		isSecret := n.Group == "" && n.Kind.Kind == "Secret"
		n.Secret = isSecret || slices.ContainsFunc(n.inputs(), readsSecret)
		for _, f := range append(n.inputs(), n.readyWhen...) {
			f.secret = n.Secret
		}
		for _, f := range n.includeWhen {
			f.secret = readsSecret(f)
		}
	}
	for _, f := range append(c.statusFields, c.conditions...) {
		f.secret = readsSecret(f)
	}
}
