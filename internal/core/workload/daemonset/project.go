package daemonset

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// On OpenShift, admission adds the selectors in these annotations of a namespace to each of its pods.
const (
	projectSelectorKey   = "openshift.io/node-selector"
	namespaceSelectorKey = "scheduler.alpha.kubernetes.io/node-selector"
)

// OnOpenShift returns a controller that also keeps each set to the nodes that its namespace allows. On other nodes
// its pods could never run. byDefault is for namespaces without a project selector.
func OnOpenShift(byDefault labels.Selector) loop.Controller {
	declared := Controller
	declared.Watches = append(slices.Clone(Controller.Watches), loop.On(kind.Namespace, (*controller).namespaceChanged))
	declared.New = func(env *loop.Env) (loop.Syncer, error) {
		c := newController(env)
		c.projects = &projects{namespaces: loop.Cached(env, kind.Namespace), byDefault: byDefault}
		return c, nil
	}
	return declared
}

type projects struct {
	namespaces cache.View[*corev1.Namespace]
	byDefault  labels.Selector
}

// allowedNodes returns the selectors that the namespace puts on nodes, or false while it is not in the cache.
func (c *controller) allowedNodes(namespace string) ([]labels.Selector, bool) {
	if c.projects == nil {
		return nil, true
	}
	ns, ok := c.projects.namespaces.Get("", namespace)
	if !ok {
		return nil, false
	}
	return selectorsOf(ns.Annotations, c.projects.byDefault), true
}

// selectorsOf passes over an annotation that cannot be parsed, as OpenShift does.
func selectorsOf(annotations map[string]string, byDefault labels.Selector) (selectors []labels.Selector) {
	if _, own := annotations[projectSelectorKey]; !own {
		selectors = append(selectors, byDefault)
	}
	for _, key := range []string{projectSelectorKey, namespaceSelectorKey} {
		if selector, err := labels.Parse(annotations[key]); err == nil {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

func (c *controller) namespaceChanged(change loop.Change[*corev1.Namespace]) {
	if change.Replay || change.Deleted() {
		return
	}
	for _, ds := range c.sets.In(change.New.Name) {
		change.Wake(loop.KeyOf(ds))
	}
}
