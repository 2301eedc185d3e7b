"""What is known about this machine. Each fact is gathered once, and only when it is asked for."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from nsysup import nsys_tree
from nsysup.activation import lookup
from nsysup.activation.selection import NOTHING, Selection, installation_of, selected
from nsysup.activation.shims import is_shim
from nsysup.catalog import storage
from nsysup.catalog.catalog import Catalog
from nsysup.catalog.suitability import Hardware, hardware_of
from nsysup.errors import NsysupError
from nsysup.machine import discovery, driver, host, mps, packages
from nsysup.machine.discovery import Copy
from nsysup.machine.driver import Driver
from nsysup.machine.host import Host, Process
from nsysup.machine.mps import Mps
from nsysup.machine.packages import Package
from nsysup.platforms import CUPTI, NSYS, Tool
from nsysup.reports.export import Reader
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import SYSTEM, Spec, Version


class Choice:
    """One tool's selection, with the error in place of the installation if it cannot be met."""

    def __init__(self, settings: Settings, stores: Stores, tool: Tool) -> None:
        self.selection = Selection(Spec(tool, keyword=SYSTEM), NOTHING, "")
        self.installation: Installation | None = None
        self.error: NsysupError | None = None
        try:
            self.selection = selected(settings, stores, tool)
            self.installation = installation_of(self.selection, stores, settings.host)
        except NsysupError as error:
            self.error = error


class Facts:
    def __init__(self, settings: Settings, stores: Stores, *, about_this_machine: bool = True) -> None:
        self.settings = settings
        self.stores = stores
        # False for a log from elsewhere, to which this driver and PATH say nothing.
        self.about_this_machine = about_this_machine
        # Where these are the facts of a child's environment: those of the shell that fixes are pasted into.
        self.caller: Facts | None = None
        self._driver: Future[Driver] | None = None

    def start_asking_driver(self) -> Future[Driver]:
        """In the background, so that a hung driver and a hung nsys cost one wait and not two."""
        if self._driver is None:
            pool = ThreadPoolExecutor(1)
            self._driver = pool.submit(driver.inspect, self.settings)
            pool.shutdown(wait=False)
        return self._driver

    @property
    def driver(self) -> Driver:
        return self.start_asking_driver().result()

    @cached_property
    def catalog(self) -> Catalog:
        return storage.load(self.settings)

    @cached_property
    def hardware(self) -> Hardware:
        return hardware_of(self.driver, self.catalog) if self.about_this_machine else Hardware()

    @cached_property
    def host(self) -> Host:
        return host.inspect(self.settings)

    @cached_property
    def processes(self) -> list[Process]:
        return host.processes()

    @cached_property
    def mps(self) -> Mps | None:
        return mps.inspect(self.settings, self.processes, ask_smi=not self.driver.hung)

    @cached_property
    def nsys(self) -> Choice:
        return Choice(self.settings, self.stores, NSYS)

    @cached_property
    def cupti(self) -> Choice:
        return Choice(self.settings, self.stores, CUPTI)

    def choice(self, tool: Tool) -> Choice:
        return self.nsys if tool is NSYS else self.cupti

    @cached_property
    def on_path(self) -> list[Path]:
        return lookup.on_path("nsys", self.settings)

    @property
    def through_shim(self) -> bool:
        return bool(self.on_path) and is_shim(self.on_path[0])

    @cached_property
    def packages(self) -> list[Package]:
        return packages.find(self.settings, self.on_path)

    @cached_property
    def copies(self) -> list[Copy]:
        ours = {each.binary: each.version for each in self.stores.installed(NSYS, self.settings.host)}
        others = [path for path in self.on_path if not is_shim(path)]
        return discovery.find_copies(self.settings, others, ours, self.packages)

    @cached_property
    def winner(self) -> Copy | None:
        """What typing `nsys` runs."""
        try:
            typed = lookup.typed("nsys", self.settings, self.stores)
        except NsysupError:
            return None
        return next((copy for copy in self.copies if typed.is_same(copy.path)), None)

    @cached_property
    def active(self) -> Copy | None:
        """The winner, run once even if it is ours."""
        copy = self.winner
        if copy is None or copy.answer:
            return copy
        return copy._replace(answer=nsys_tree.ask_version(copy.path, self.settings.environ, driver.TIMEOUT))

    @property
    def readers(self) -> list[Reader]:
        return [Reader(copy.version, self.binary_of(copy)) for copy in self.copies if copy.version and copy.works]

    def binary_of(self, copy: Copy) -> Path:
        """The real program behind a wrapper script, where that can be told."""
        if not copy.is_script or copy.path.resolve().parent.name in nsys_tree.TARGET_FOLDERS:
            return copy.path.resolve()
        inner = [Path(file) for file in copy.package.files() if file.endswith("/nsys")] if copy.package else []
        inner += [other.path.resolve() for other in self.copies if other.version == copy.version]
        return next((path for path in inner if path.parent.name in nsys_tree.TARGET_FOLDERS), copy.path)

    def cuda_of(self, copy: Copy) -> Version | None:
        """From the files beside it. The catalogue is only for a copy whose files cannot be found."""
        bundled = nsys_tree.cuda_level(self.binary_of(copy))
        return bundled or (self.catalog.cuda_level(NSYS, copy.version)[0] if copy.version else None)
