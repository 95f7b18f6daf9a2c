package namespace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/kit"
)

const (
	// pageSize is small enough for the server to delete well within a request's time.
	pageSize = 250
	// pagesPerSweep bounds one sync's share of a kind.
	pagesPerSweep = 8
	// lanes is how many kinds of one namespace are swept at once.
	lanes = 6
	// listTimeout ends the wait for a version whose server keeps asking for patience.
	listTimeout = 15 * time.Second
)

var errReplaced = errors.New("the namespace is gone, or another has its name")

// sweeper deletes the content of one namespace.
type sweeper struct {
	client    *client.Client
	namespace *corev1.Namespace
}

// sweepAll returns the kinds that may still hold something, in the order given.
func (s sweeper) sweepAll(ctx context.Context, apis []discovery.API) []leftover {
	all, busy := make([]leftover, len(apis)), make(chan struct{}, lanes)
	_, _ = kit.Each(len(apis), func(i int) error {
		busy <- struct{}{}
		defer func() { <-busy }()
		all[i] = s.sweep(ctx, apis[i])
		all[i].resource = apis[i].GroupResource()
		return nil
	})
	return kit.Filter(all, func(l leftover) bool { return l.count > 0 || l.err != nil })
}

// sweep deletes a kind's objects and counts those that stay. An empty kind costs one request.
func (s sweeper) sweep(ctx context.Context, api discovery.API) leftover {
	if !api.Can(rbac.List) {
		return leftover{err: s.deleteUnseen(ctx, api)}
	}
	objects, first, err := s.open(ctx, api)
	if err != nil {
		return leftover{err: err}
	}
	var left leftover
	var deleteErr error
	deletedPages := 0
	err = eachPage(ctx, objects, first, func(page []kind.Object, from string) bool {
		left.add(page)
		if doomed := kit.Filter(page, func(obj kind.Object) bool { return obj.GetDeletionTimestamp() == nil }); len(doomed) > 0 {
			deletedPages++
			deleteErr = cmp.Or(deleteErr, s.deletePage(ctx, api, objects, from, doomed))
		}
		return deletedPages < pagesPerSweep && !errors.Is(deleteErr, errReplaced)
	})
	if left.err = cmp.Or(deleteErr, err); deletedPages == 0 || err != nil {
		return left
	}
	if deletedPages == pagesPerSweep {
		left.unfinished = left.err == nil
		return left
	}

	left = leftover{}
	if first, err = objects.Page(ctx, pageSize, ""); err == nil {
		err = eachPage(ctx, objects, first, func(page []kind.Object, _ string) bool {
			left.add(page)
			return true
		})
	}
	left.err = cmp.Or(deleteErr, err)
	return left
}

// open reads the first page by the first version that works. With a conversion webhook down, only the stored one does.
func (s sweeper) open(ctx context.Context, api discovery.API) (objects client.Objects[kind.Object], first client.Page[kind.Object], firstErr error) {
	for _, version := range api.Versions {
		objects = s.objects(api.At(version))
		listCtx, cancel := context.WithTimeout(ctx, listTimeout)
		page, err := objects.Page(listCtx, pageSize, "")
		cancel()
		if err == nil {
			return objects, page, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return objects, first, firstErr
}

func (s sweeper) objects(r kind.Resource) client.Objects[kind.Object] {
	return client.For(s.client, kind.Metadata(r).Only(kind.Scope{Namespace: s.namespace.Name}))
}

// eachPage calls visit with each page and the token that it was read from, until visit returns false.
func eachPage(ctx context.Context, objects client.Objects[kind.Object], page client.Page[kind.Object], visit func(items []kind.Object, from string) bool) (err error) {
	for from := ""; visit(page.Items, from) && page.Continue != ""; {
		from = page.Continue
		if page, err = objects.Page(ctx, pageSize, from); err != nil {
			return err
		}
	}
	return nil
}

// deletePage deletes those of a page's objects that are not terminating yet.
func (s sweeper) deletePage(ctx context.Context, api discovery.API, objects client.Objects[kind.Object], from string, doomed []kind.Object) error {
	if err := s.confirm(ctx); err != nil {
		return err
	}
	// The server stops at the first object that it may not delete, so after a failure each is tried alone.
	if api.Can(rbac.DeleteCollection) && objects.DeletePage(ctx, pageSize, from) == nil {
		return nil
	}
	_, err := kit.Each(len(doomed), func(i int) error {
		return client.IgnoreGone(objects.Delete(ctx, doomed[i], client.Propagation(metav1.DeletePropagationBackground)))
	})
	return err
}

// deleteUnseen does what can be done for a kind that cannot be listed.
func (s sweeper) deleteUnseen(ctx context.Context, api discovery.API) error {
	if !api.Can(rbac.DeleteCollection) {
		return nil
	}
	if err := s.confirm(ctx); err != nil {
		return err
	}
	return s.objects(api.Resource).DeletePage(ctx, 0, "")
}

// confirm stands between a list and the deletes that follow from it: by a stale cache, the name may by now
// belong to a new namespace, whose content was just listed.
func (s sweeper) confirm(ctx context.Context) error {
	live, err := client.For(s.client, kind.Namespace).Get(ctx, "", s.namespace.Name)
	switch {
	case apierrors.IsNotFound(err), err == nil && live.UID != s.namespace.UID:
		return errReplaced
	case err != nil:
		return fmt.Errorf("confirm that the namespace is being deleted: %w", err)
	}
	return nil
}
