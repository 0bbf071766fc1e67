package pickle_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/decant/decant/pickle"
)

func ExampleDecoder() {
	// pickle.dumps({"day": datetime.timedelta(1)}, protocol=0), without its memo.
	r := strings.NewReader("(dVday\ncdatetime\ntimedelta\n(I1\nI0\nI0\ntRs.")

	d := pickle.NewDecoder(r, r.Size(), pickle.NewBudget(context.Background(), pickle.Limits{}))
	root, err := d.Decode()
	if err != nil {
		log.Fatal(err)
	}
	day, _ := root.(*pickle.Dict).Get("day")
	fmt.Println(pickle.Format(day, 80))
	for _, use := range d.Uses() {
		fmt.Println("Python would import", use.Name, "from", use.Module)
	}
	// Output:
	// datetime.timedelta(1, 0, 0)
	// Python would import timedelta from datetime
}

func ExampleFormat() {
	list := &pickle.List{"bell\a"}
	list.Append(list)
	fmt.Println(pickle.Format(list, 80))
	fmt.Println(pickle.Format(list, 5))
	// Output:
	// ['bell\a', ...]
	// ['bel...
}
