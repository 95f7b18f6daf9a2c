package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/kindname"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

// federated reads and edits the rollouts that one name on a hub stands for.
type federated struct {
	client    *client.Client
	served    *discovery.Snapshot
	namespace string
	// named is the object or, if whole is set, the staged objects that the namespace had at first.
	named []reference
	whole bool
}

type reference struct {
	resource kind.Resource
	name     string
}

func (r reference) String() string { return strings.ToLower(r.resource.Kind) + "/" + r.name }

// key is how a state names the object, as "secrets/NAME".
func (r reference) key() string { return r.resource.String() + "/" + r.name }

// hubObject is an object as it has just been read.
type hubObject struct {
	reference
	obj    *kinds.Object
	state  stages.State
	staged bool
}

func openFederated(ctx context.Context, c *client.Client, kindName, namespace, name string) (*federated, error) {
	tracker, err := discovery.New(c.Conn)
	if err != nil {
		return nil, err
	}
	f := &federated{client: c}
	if f.served, err = tracker.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("ask what the cluster serves: %w", err)
	}
	api, err := kindname.Resolve(f.served, kindName)
	if err != nil {
		return nil, err
	}
	if api.String() == kinds.Namespaces {
		f.namespace, f.whole = name, true
		return f, f.findStaged(ctx)
	}
	if api.Namespaced {
		f.namespace = namespace
	}
	f.named = []reference{{api.Resource, name}}
	return f, nil
}

// findStaged names each object of the namespace that has a rollout of its own. Kinds that the user cannot list are passed over.
func (f *federated) findStaged(ctx context.Context) error {
	for _, api := range f.served.APIs {
		if _, err := kinds.Choose([]string{api.String()}); err != nil || !api.Namespaced || !api.Can(rbac.List, rbac.Patch) || !kinds.Staged(api.String()) {
			continue
		}
		objects, err := client.For(f.client, kind.Metadata(api.Resource).Only(kind.Scope{Namespace: f.namespace})).List(ctx)
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("list %s: %w", api, err)
		}
		for _, obj := range objects {
			if state, staged := stages.Read(obj); staged && len(state.Follows) == 0 {
				f.named = append(f.named, reference{api.Resource, obj.GetName()})
			}
		}
	}
	if len(f.named) == 0 {
		return fmt.Errorf("nothing in the namespace %q is rolled out in stages", f.namespace)
	}
	return nil
}

func (f *federated) api(r reference) client.Objects[*kinds.Object] {
	return client.For(f.client, kind.Unstructured(r.resource))
}

func (f *federated) get(ctx context.Context, r reference) (hubObject, error) {
	obj, err := f.api(r).Get(ctx, f.namespace, r.name)
	if err != nil {
		return hubObject{}, fmt.Errorf("read %s: %w", r, err)
	}
	state, staged := stages.Read(obj)
	return hubObject{reference: r, obj: obj, state: state, staged: staged}, nil
}

// getNamed reads what a state names as "secrets/NAME".
func (f *federated) getNamed(ctx context.Context, named string) (hubObject, error) {
	resource, name, _ := strings.Cut(named, "/")
	api, ok := f.served.Resource(schema.ParseGroupResource(resource))
	if !ok {
		return hubObject{}, fmt.Errorf("read %q: the cluster does not serve its kind", named)
	}
	return f.get(ctx, reference{api.Resource, name})
}

// read returns the named objects, with its leaders in place of one that follows them.
func (f *federated) read(ctx context.Context) (objects []hubObject, _ error) {
	for _, r := range f.named {
		o, err := f.get(ctx, r)
		switch {
		case f.whole && apierrors.IsNotFound(err):
			continue
		case err != nil:
			return nil, err
		case !v1alpha1.Federated(o.obj):
			return nil, fmt.Errorf("%s is not federated, so it has no rollout across members", r)
		case len(o.state.Follows) == 0:
			objects = append(objects, o)
		}
		for _, named := range o.state.Follows {
			leader, err := f.getNamed(ctx, named)
			if err != nil {
				return nil, err
			}
			objects = append(objects, leader)
		}
	}
	return objects, nil
}

// readStaged is read for a command that steers.
func (f *federated) readStaged(ctx context.Context) ([]hubObject, error) {
	objects, err := f.read(ctx)
	if i := slices.IndexFunc(objects, func(o hubObject) bool { return !o.staged }); i >= 0 {
		return nil, fmt.Errorf("%s is not rolled out in stages; give its PlacementPolicy a spec.rollout", objects[i].reference)
	}
	return objects, err
}

func (o hubObject) record() placement.Record {
	record, _ := placement.ReadRecord(o.obj.GetAnnotations()) // The controller replaces one that cannot be read.
	return record
}

func (o hubObject) content() stages.Content {
	return stages.ContentOf(kinds.For(o.resource.String()).Copy(o.obj, o.record()))
}

func (o hubObject) version() string { return o.content().Version(o.state.Salt) }

// edited reports whether the object or a follower has changed since the newest revision. A follower that the user cannot read is passed over.
func (f *federated) edited(ctx context.Context, o hubObject) (bool, error) {
	target := o.state.Target()
	if o.version() != target.Version {
		return true, nil
	}
	for named, version := range target.Uses {
		follower, err := f.getNamed(ctx, named)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return false, err
		}
		if follower.staged && follower.version() != version {
			return true, nil
		}
	}
	return false, nil
}

// setState fails with a conflict if the object has changed since it was read.
func (f *federated) setState(ctx context.Context, o hubObject, state stages.State) error {
	_, err := f.api(o.reference).Edit(ctx, o.obj, func(obj *kinds.Object) {
		annotations := obj.GetAnnotations()
		annotations[kinds.StagesAnnotation] = state.String()
		obj.SetAnnotations(annotations)
	})
	if err != nil {
		return fmt.Errorf("edit %s: %w", o.reference, err)
	}
	return nil
}
