"""The user's registered functions, kept up to date as cells redefine or delete their variables.

Only the main thread changes the registry.
"""

import inspect
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress, islice
from typing import Any

from jupyter_mcp.errors import UsageError
from jupyter_mcp.kernel.definitions import Definition
from jupyter_mcp.kernel.offers import Declaration, Offer, make_offer
from jupyter_mcp.kernel.signatures.callables import past_bare_wrappers
from jupyter_mcp.protocol.catalog import KINDS
from jupyter_mcp.system.wording import did_you_mean


@dataclass(eq=False)
class Binding:
    """One registered function.

    Attributes:
        python_name: The user's name for the function: `forecast`, or `model.predict`.
        variable: The global variable to follow, or None if the function stays as it was given.
        seen: The value of that variable when `offer` was made.
        attributes: For a dotted name, the value of each attribute at that time.
        problem: Why the latest definition cannot be served. It is served again once fixed.
        definition: The function's code and defaults, which `%autoreload` changes in place.
    """

    python_name: str
    variable: str | None
    seen: object
    offer: Offer
    attributes: tuple[object, ...] = ()
    problem: str | None = None
    definition: Definition = field(default_factory=Definition)


class Registry:
    """The provider of the user's own tools, resources and prompts.

    A function is registered in two steps, `prepare` and then `add`, so that `serve()` can
    check all its arguments before it changes anything.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.bindings: dict[tuple[str, str, bool], Binding] = {}
        self._is_unchanged: Callable[[], bool] | None = None
        self._following: dict[tuple[str, str], Binding] = {}  # by kind and Python name
        self._fresh: set[Binding] = set()  # registered since the last cell ended

    def offers(self) -> list[Offer]:
        return [binding.offer for binding in list(self.bindings.values()) if not binding.problem]

    def prepare_name(self, name: str) -> Binding:
        """Return a binding for the function in the variable `name`, keeping its earlier options."""
        variable = name.partition(".")[0]
        if variable not in self.namespace:
            functions = [key for key, value in self.namespace.items() if callable(value)]
            advice = did_you_mean(name, functions) or "Run the cell that defines it first."
            raise UsageError(f"There is no function {name}. {advice}")
        return self._bind(self._resolve(name), name, variable, self._declared(name))

    def prepare(self, function: Callable[..., Any], declared: Declaration | None = None) -> Binding:
        """Return a binding for `function`. Without `declared`, keep its earlier options."""
        if not callable(function):
            raise UsageError(_not_callable("What was given", function))
        if declared is None:
            for binding in self.bindings.values():
                if binding.offer.function is function:
                    return binding
        variable = self._variable_of(function, named=bool(declared and declared.name))
        name = variable or (declared and declared.name) or getattr(function, "__name__", "<lambda>")
        if name == "<lambda>":
            raise UsageError('This function has no name. Assign it to one, or give name="...".')
        return self._bind(function, name, variable, declared or self._declared(name))

    def add(self, binding: Binding) -> None:
        """Register a binding, in place of any earlier definition of the same function."""
        role = (binding.offer.declared.kind, binding.python_name)
        earlier = self._following.get(role) if binding.variable else None
        if (
            earlier
            and earlier is not binding
            and earlier.offer.function is not binding.offer.function
        ):
            if earlier in self._fresh:  # a loop defines one `def` many times, under many names
                earlier.variable = None
            else:
                self._drop(earlier)
        if replaced := self.bindings.get(binding.offer.key):
            self._unfollow(replaced)
        self.bindings[binding.offer.key] = binding
        if binding.variable:
            self._following[role] = binding
        self._fresh.add(binding)
        self._is_unchanged = None

    def remove(self, name: str) -> bool:
        """Unregister every function that has this name. Return False if there was none."""
        named = [
            binding
            for binding in self.bindings.values()
            if name in names_of(binding.offer, binding.python_name)
        ]
        for binding in named:
            self._drop(binding)
        return bool(named)

    def follow(self) -> bool:
        """Catch up with redefined and deleted variables. Return True if there were any."""
        self._fresh.clear()
        if (is_unchanged := self._is_unchanged) and is_unchanged():
            return False
        changed = list(filter(self._has_changed, self.bindings.values()))
        for binding in changed:
            self._renew(binding)
        self._is_unchanged = self._watch()
        return bool(changed)

    def _watch(self) -> Callable[[], bool]:
        """Return a quick test of whether every registered function is still unchanged.

        The test runs after every cell, so its loops are all in C. Reading a dict in order is
        quicker than looking up each name, and new names always come at the dict's end.
        """
        namespace, names = self.namespace, list(self.namespace)
        seen = {
            binding.variable: binding.seen for binding in self.bindings.values() if binding.variable
        }
        followed = [name in seen for name in names]
        values = [seen[name] for name in compress(names, followed)]
        dotted = [binding for binding in self.bindings.values() if binding.attributes]
        look_unchanged = Definition.watch(
            [binding.definition for binding in self.bindings.values()]
        )
        return lambda: (
            list(islice(namespace, len(names))) == names
            and all(map(operator.is_, compress(namespace.values(), followed), values))
            and not any(map(self._has_changed, dotted))
            and look_unchanged()
        )

    def _has_changed(self, binding: Binding) -> bool:
        if binding.definition.has_changed():
            return True
        if not binding.variable:
            return False
        if self.namespace.get(binding.variable) is not binding.seen:
            return True
        return bool(binding.attributes) and any(
            map(operator.is_not, binding.attributes, self._attributes(binding.python_name))
        )

    def _attributes(self, name: str) -> Iterator[object]:
        """Yield the value at each step of a dotted name, without running any property."""
        variable, *attributes = name.split(".")
        value = self.namespace.get(variable)
        for attribute in attributes:
            yield (value := inspect.getattr_static(value, attribute, None))

    def _renew(self, binding: Binding) -> None:
        """Describe a redefined function again, or drop it if its variable is no longer callable."""
        name, function = binding.python_name, binding.offer.function
        if binding.variable:
            try:
                function = self._resolve(name)
            except UsageError:
                self._drop(binding)
                return
            binding.seen = self.namespace[binding.variable]
            binding.attributes = tuple(self._attributes(name))
        try:
            offer = self._offer(function, name, binding.offer.declared, binding.offer.is_stale)
        except UsageError as error:
            binding.problem = str(error)
        else:
            binding.offer, binding.problem = offer, None
        binding.definition = Definition.of(function, self.namespace)

    def _bind(
        self, function: Callable[..., Any], name: str, variable: str | None, declared: Declaration
    ) -> Binding:
        def is_stale() -> bool:
            if has_changed := self._has_changed(binding):
                self._is_unchanged = None  # the quick test cannot tell a default of 1 from True
            return has_changed

        # A decorator runs before its `def` is assigned, so the function is what to expect there.
        seen = self.namespace[variable] if variable and variable != name else function
        offer = self._offer(function, name, declared, is_stale)
        binding = Binding(name, variable, seen, offer, tuple(self._attributes(name)))
        binding.definition = Definition.of(function, self.namespace)
        return binding

    def _offer(
        self,
        function: Callable[..., Any],
        name: str,
        declared: Declaration,
        is_stale: Callable[[], bool],
    ) -> Offer:
        return make_offer(function, name.replace(".", "_"), declared, self.namespace, is_stale)

    def _declared(self, name: str) -> Declaration:
        """Return the options that the function `name` was registered with, or the defaults."""
        for kind in KINDS:
            if binding := self._following.get((kind, name)):
                return binding.offer.declared
        return Declaration()

    def _resolve(self, name: str) -> Callable[..., Any]:
        variable, *attributes = name.split(".")
        try:
            function: object = reduce(getattr, attributes, self.namespace.get(variable))
        except AttributeError as error:
            raise UsageError(f"There is no function {name}: {error}.") from None
        if not callable(function):
            raise UsageError(_not_callable(name, function))
        return function

    def _variable_of(self, function: Callable[..., Any], *, named: bool) -> str | None:
        """Return the name of the global variable to follow for `function`, if there is one."""
        own = inspect.unwrap(past_bare_wrappers(function))
        if inspect.isfunction(own) and own.__qualname__.isidentifier():
            value = self.namespace.get(own.__name__)
            # The variable has the function already, or will once this decorator returns.
            if value is function or (own.__globals__ is self.namespace and _is_being_defined(own)):
                return own.__name__
        if named:  # a variable that refers to it does so by accident, as a loop variable does
            return None
        holders = (
            name for name, value in self.namespace.items() if value is function and name[0] != "_"
        )
        return next(holders, None)

    def _drop(self, binding: Binding) -> None:
        self._unfollow(binding)
        del self.bindings[binding.offer.key]
        self._is_unchanged = None

    def _unfollow(self, binding: Binding) -> None:
        role = (binding.offer.declared.kind, binding.python_name)
        if self._following.get(role) is binding:
            del self._following[role]


def names_of(offer: Offer, python_name: str | None = None) -> tuple[str | None, ...]:
    """Return every name by which the user may refer to an offer."""
    return offer.entry.name, offer.declared.uri, python_name


def _is_being_defined(function: Any) -> bool:
    """Return True if the code that contains this function's `def` is still running."""
    frame = inspect.currentframe()
    while frame and not any(constant is function.__code__ for constant in frame.f_code.co_consts):
        frame = frame.f_back
    return frame is not None


def _not_callable(name: str, value: object) -> str:
    kind = type(value).__name__
    return f"{name} is a {kind}, not a function. To let hosts read a variable, use %mcp share."
