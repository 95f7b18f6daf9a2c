package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Objects makes requests for one kind. Its reads are live, and return whole objects.
type Objects[T kind.Object] struct {
	client      *Client
	source      kind.Source
	subresource string
	manager     string
}

// For returns the requests that are safe for any kind.
func For[T kind.Object](c *Client, k kind.Of[T]) Objects[T] {
	return Objects[T]{client: c, source: k.Source(), manager: c.FieldManager}
}

// Sub directs patches to a subresource, such as "status".
func (o Objects[T]) Sub(subresource string) Objects[T] {
	o.subresource = subresource
	return o
}

// As has the written fields owned by another field manager than the client's.
func (o Objects[T]) As(manager string) Objects[T] {
	o.manager = manager
	return o
}

func (o Objects[T]) request(method, namespace, name string) *rest.Request {
	r := o.client.Conn.Request(method, o.source, namespace, name)
	if o.subresource != "" {
		r.SubResource(o.subresource)
	}
	setsFields := method != http.MethodGet && method != http.MethodDelete
	if setsFields && o.manager != "" {
		r.Param("fieldManager", o.manager)
	}
	return r
}

func (o Objects[T]) call(verb string, obj T, build func() *rest.Request) call {
	w := Write{Verb: verb, Resource: o.source.Resource, Subresource: o.subresource, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if o.source.Scale {
		w.Subresource = "scale"
	}
	return call{Write: w, build: build, into: o.source.New()}
}

// send takes a write that is answered with the object through the seam.
func (o Objects[T]) send(ctx context.Context, w call, sent T) (T, error) {
	unsure, err := o.client.write(ctx, w)
	return o.answer(ctx, w, sent, unsure, err)
}

// answer notes what the watch has to show after a write, and returns its result.
func (o Objects[T]) answer(ctx context.Context, w call, sent T, unsure bool, err error) (result T, _ error) {
	switch {
	case o.client.Dry():
		return sent, nil
	case unsure:
		o.client.expect(ctx, w.Resource, catchUp)
	case err == nil && !o.source.Scale:
		o.client.expect(ctx, w.Resource, func(s *cache.Store) cache.Expectation { return s.Written(w.into) })
	}
	if err != nil {
		return result, err
	}
	return o.typed(w.into), nil
}

func (o Objects[T]) typed(obj kind.Object) T {
	if o.source.Form == kind.MetadataOnly {
		obj.GetObjectKind().SetGroupVersionKind(o.source.GroupVersionKind())
	}
	return obj.(T)
}

// Get reads an object from the server.
func (o Objects[T]) Get(ctx context.Context, namespace, name string) (T, error) {
	if name == "" {
		var none T
		return none, fmt.Errorf("get %s: the name is empty", o.source.Resource)
	}
	return o.read(ctx, namespace, func() *rest.Request { return o.request(http.MethodGet, namespace, name) })
}

func (o Objects[T]) read(ctx context.Context, namespace string, build func() *rest.Request) (result T, _ error) {
	obj := o.source.New()
	flow := flowID{verb: "get", resource: o.source.GroupResource(), namespace: namespace}
	err := o.client.limited(ctx, flow, func(time.Duration) error {
		return wire.Into(o.client.sign(build()).Timeout(longestRequest).Do(ctx), obj)
	})
	if err != nil {
		return result, err
	}
	return o.typed(obj), nil
}

// Page is part of a list. Continue is empty on the last one.
type Page[T kind.Object] struct {
	Items    []T
	Continue string
}

// Page reads at most limit of the objects that the kind's scope selects, from where an earlier page left off.
func (o Objects[T]) Page(ctx context.Context, limit int64, from string) (Page[T], error) {
	var raw wire.Page
	flow := flowID{verb: "list", resource: o.source.GroupResource(), namespace: o.source.Namespace}
	err := o.client.limited(ctx, flow, func(time.Duration) (err error) {
		r := o.client.Conn.Collection(http.MethodGet, o.source, metav1.ListOptions{Limit: limit, Continue: from})
		raw, err = wire.ReadPage(ctx, o.client.sign(r).Timeout(longestRequest), o.source)
		return err
	})
	page := Page[T]{Continue: raw.Continue}
	for _, obj := range raw.Items {
		page.Items = append(page.Items, o.typed(obj))
	}
	return page, err
}

// List reads all the objects that the kind's scope selects.
func (o Objects[T]) List(ctx context.Context) ([]T, error) {
	var all []T
	for from := ""; ; {
		page, err := o.Page(ctx, 500, from)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Items...)
		from = page.Continue
		if from == "" {
			return all, nil
		}
	}
}

// DeleteOption refines a delete.
type DeleteOption func(obj metav1.Object, opts *metav1.DeleteOptions)

// IfUnchanged makes a delete fail with a conflict if the object has changed since it was read.
func IfUnchanged(obj metav1.Object, opts *metav1.DeleteOptions) {
	opts.Preconditions.ResourceVersion = new(obj.GetResourceVersion())
}

// Immediately deletes with no grace period.
func Immediately(_ metav1.Object, opts *metav1.DeleteOptions) {
	opts.GracePeriodSeconds = new(int64(0))
}

// Propagation says what becomes of the object's dependents.
func Propagation(policy metav1.DeletionPropagation) DeleteOption {
	return func(_ metav1.Object, opts *metav1.DeleteOptions) { opts.PropagationPolicy = &policy }
}

// Delete removes the object, and never another of the same name: that gives a conflict.
func (o Objects[T]) Delete(ctx context.Context, obj T, options ...DeleteOption) error {
	if obj.GetUID() == "" || obj.GetName() == "" {
		return fmt.Errorf("delete %s %q: its name and UID must be known", o.source.Resource, obj.GetName())
	}
	opts := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(obj.GetUID()))}
	for _, option := range options {
		option(obj, &opts)
	}
	w := o.call("delete", obj, func() *rest.Request {
		return withDeleteOptions(o.request(http.MethodDelete, obj.GetNamespace(), obj.GetName()), opts)
	})
	w.Old, w.into = obj, nil
	unsure, err := o.client.write(ctx, w)
	if unsure {
		o.client.expect(ctx, w.Resource, catchUp)
	} else if err == nil || apierrors.IsNotFound(err) {
		o.client.expect(ctx, w.Resource, func(s *cache.Store) cache.Expectation { return s.Deleted(obj) })
	}
	return err
}

// DeletePage deletes, in the background, what Page would return of the namespace that the kind is scoped to.
// It cannot carry UIDs, so it is only for a namespace that is itself being deleted.
func (o Objects[T]) DeletePage(ctx context.Context, limit int64, from string) error {
	if o.source.Namespace == "" {
		return fmt.Errorf("delete all %s: no namespace given", o.source.Resource)
	}
	opts := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	_, err := o.client.write(ctx, call{
		Write: Write{Verb: "deletecollection", Resource: o.source.Resource, Namespace: o.source.Namespace},
		build: func() *rest.Request {
			return withDeleteOptions(o.client.Conn.Collection(http.MethodDelete, o.source, metav1.ListOptions{Limit: limit, Continue: from}), opts)
		},
	})
	o.client.expect(ctx, o.source.Resource, catchUp)
	return err
}

func withDeleteOptions(r *rest.Request, opts metav1.DeleteOptions) *rest.Request {
	opts.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	body, _ := json.Marshal(opts) // Plain fields cannot fail to encode.
	return r.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
}

// Writer is Objects in the shape of kit.Writer.
type Writer[T kind.Object] struct{ Objects[T] }

// Writer returns the requests in the shape that package kit takes.
func (o Objects[T]) Writer() Writer[T] { return Writer[T]{o} }

// Delete removes the object, and never another of the same name.
func (w Writer[T]) Delete(ctx context.Context, obj T) error { return w.Objects.Delete(ctx, obj) }

// IgnoreGone returns nil if the error says only that the object no longer exists.
func IgnoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Updater adds to Objects the writes that send a whole object back.
type Updater[T kind.Object] struct{ Objects[T] }

// Updating returns the requests for a kind that the cache holds whole. Trimmed kinds do not fit it.
func Updating[T kind.Object](c *Client, k kind.Whole[T]) Updater[T] { return Updater[T]{For(c, k)} }

// Sub directs updates and patches to a subresource.
func (u Updater[T]) Sub(subresource string) Updater[T] { return Updater[T]{u.Objects.Sub(subresource)} }

// As has the written fields owned by another field manager than the client's.
func (u Updater[T]) As(manager string) Updater[T] { return Updater[T]{u.Objects.As(manager)} }

var errUnversioned = errors.New("an update needs the object's name and resourceVersion")

// Update replaces the object, if it has not changed since it was read.
func (u Updater[T]) Update(ctx context.Context, obj T) (result T, _ error) {
	if obj.GetResourceVersion() == "" || obj.GetName() == "" {
		return result, fmt.Errorf("update %s %q: %w", u.source.Resource, obj.GetName(), errUnversioned)
	}
	if err := wire.Whole(obj); err != nil {
		return result, err
	}
	w := u.call("update", obj, func() *rest.Request {
		return wire.Body(u.request(http.MethodPut, obj.GetNamespace(), obj.GetName()), obj)
	})
	w.Old, w.New = u.client.cached(w.Resource, w.Namespace, w.Name), obj
	return u.send(ctx, w, obj)
}

// UpdateStatus replaces the object's status, if the object has not changed since it was read.
func (u Updater[T]) UpdateStatus(ctx context.Context, obj T) (T, error) {
	return u.Sub("status").Update(ctx, obj)
}
