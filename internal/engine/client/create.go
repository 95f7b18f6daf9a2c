package client

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/mutant"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/unknown"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

const (
	createTries = 3
	// A generated name is at most 63 characters, as the API server makes them.
	suffixLength, longestPrefix = 5, 58
)

// Create makes the object once. With generateName it picks the name itself and repeats that name, in
// this sync and the key's later ones, until the answer is definite. If it then turns out that an
// unanswered attempt succeeded, the result is the object as sent, without a UID.
func (o Objects[T]) Create(ctx context.Context, obj T) (T, error) {
	if obj.GetName() != "" || obj.GetGenerateName() == "" {
		created, _, err := o.create(ctx, obj, false)
		return created, err
	}
	obj = obj.DeepCopyObject().(T)
	attempt := unsureCreate{client: o.client, resource: o.source.Resource, namespace: obj.GetNamespace(), prefix: obj.GetGenerateName()}
	name, unsure := ledgerOf(ctx).takeName(attempt)
	for try := 1; ; try++ {
		if !unsure {
			name = attempt.prefix[:min(len(attempt.prefix), longestPrefix)] + rand.String(suffixLength)
		}
		obj.SetName(name)
		var created T
		var err error
		created, unsure, err = o.create(ctx, obj, unsure)
		switch taken := apierrors.IsAlreadyExists(err); {
		case taken && unsure:
			return obj, nil
		case taken && try < createTries:
			continue
		case err != nil && unsure:
			attempt.name = name
			attempt.sent = time.Now()
			ledgerOf(ctx).keepName(attempt)
		}
		return created, err
	}
}

// create sends one named object until the answer is definite or it has tried enough. unsure says, going
// in and coming out, that an attempt under this name may have succeeded unanswered.
func (o Objects[T]) create(ctx context.Context, obj T, unsure bool) (created T, _ bool, err error) {
	if err := wire.Whole(obj); err != nil {
		return created, unsure, err
	}
	w := o.call("create", obj, func() *rest.Request {
		r := o.request(http.MethodPost, obj.GetNamespace(), "")
		if unknown.Kept(obj) {
			// While a control plane is being upgraded, an older server would make the object without the template's new fields.
			r.Param("fieldValidation", "Strict")
		}
		return wire.Body(r, obj)
	})
	w.New = obj
	for try := 1; ; try++ {
		w.into = o.source.New()
		var lost bool
		lost, err = o.client.write(ctx, w)
		unsure = unsure || lost
		unanswered := lost && indefinite(err)
		if !unanswered || try == createTries {
			break
		}
		if !signal.Sleep(ctx, time.Duration(try)*100*time.Millisecond, nil) {
			break
		}
		if mutant.NoCreateOnce && obj.GetGenerateName() != "" {
			obj.SetName(obj.GetGenerateName() + rand.String(suffixLength))
		}
	}
	created, err = o.answer(ctx, w, obj, unsure, err)
	return created, unsure, err
}

// Review posts an object that asks the server a question and stores nothing, such as a
// SubjectAccessReview. It is a read, so a dry pass sends it too.
func (o Objects[T]) Review(ctx context.Context, question T) (T, error) {
	return o.read(ctx, question.GetNamespace(), func() *rest.Request {
		return o.request(http.MethodPost, question.GetNamespace(), "").Body(question)
	})
}
