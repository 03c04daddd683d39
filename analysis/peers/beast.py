"""Run Debian's BEAST 2 and BEAST 1 on RSV2, as references and speed baselines.

Every analysis is that of `RSV2.beast2.xml` with one component replaced. Added operators have BEAUti's weights.
"""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from analysis.measurement import LOG_FILE, measure_command
from mcmcmc.formats.logs.reader import read_logs
from mcmcmc.samples import RunSamples

SKYLINE_GROUP_COUNT = 5
SKYGRID_CELL_COUNT, SKYGRID_CUTOFF = 25, 60.0
CODON_POSITIONS = {1: 3, 2: 1, 3: 2}
"""The first site of each codon position."""
_LOG_INTERVAL, _TREE_INTERVAL = 400, 4000
# Debian's launcher adds to CLASSPATH, and leaves out the linear algebra that the skygrid's operator needs.
_JARS = [f"/usr/share/java/{name}.jar" for name in ("netlib-java", "f2jutil", "jlapack-blas", "jlapack-lapack")]
_BEAST1_COMMAND = [f"CLASSPATH={':'.join(_JARS)}", "beast-mcmc", "-threads", "0", "-beagle_threading_off"]
_BEAST2_COMMAND = ["beast2-mcmc", "-threads", "1"]
_COLUMN_RENAMES = {
    r"^likelihood$": "log_likelihood",
    r"^(TreeHeight|Tree\.height|height)$": "root_age",
    r"^clockRate.*": "clock_rate",
    r"^popSize(\.t.*)?$": "population_size",
    r"^mutationRate\.(\d)$": r"rate_multiplier.\1",
    r"^sizes\.?(\d+)$": r"population_size_\1",
    r"^groups\.?(\d+)$": r"group_size_\1",
}


def _append_children(root: ElementTree.Element, parent_id: str, text: str) -> None:
    """Append the XML elements in `text` to the element whose id is `parent_id`."""
    root.find(f".//*[@id='{parent_id}']").extend(ElementTree.fromstring(f"<all>{text}</all>"))


def _remove_elements(root: ElementTree.Element, *element_ids: str) -> None:
    """Remove the elements that define or refer to one of `element_ids`."""
    for parent in root.iter():
        parent[:] = [child for child in parent if child.get("id", child.get("idref")) not in element_ids]


def _use_relaxed_clock(root: ElementTree.Element) -> None:
    branch_count = 2 * len(root.findall(".//sequence")) - 2
    _remove_elements(root, "StrictClock.c:clock")
    for likelihood in root.iterfind(".//*[@branchRateModel]"):
        likelihood.set("branchRateModel", "@relaxed")
    additions = {
        "state": f"""<parameter id="clock_deviation" name="stateNode" lower="0">0.1</parameter>
            <stateNode id="categories" spec="parameter.IntegerParameter" dimension="{branch_count}">1</stateNode>""",
        "prior": """<prior name="distribution" x="@clock_deviation">
            <Exponential name="distr" mean="0.3333333333"/></prior>""",
        "treeLikelihood.RSV2_1": """<branchRateModel id="relaxed" clock.rate="@clockRate.c:clock" tree="@Tree.t:tree"
            spec="beast.base.evolution.branchratemodel.UCRelaxedClockModel" rateCategories="@categories">
            <LogNormal name="distr" M="1.0" S="@clock_deviation" meanInRealSpace="true"/></branchRateModel>""",
        "mcmc": """<operator spec="ScaleOperator" parameter="@clock_deviation" scaleFactor="0.5" weight="3"/>
            <operator spec="IntRandomWalkOperator" parameter="@categories" windowSize="1" weight="10"/>
            <operator spec="SwapOperator" intparameter="@categories" weight="10"/>
            <operator spec="UniformOperator" parameter="@categories" weight="10"/>""",
        "tracelog": '<log idref="clock_deviation"/>',
    }
    for parent_id, text in additions.items():
        _append_children(root, parent_id, text)


def _use_skyline(root: ElementTree.Element) -> None:
    _remove_elements(root, "popSize.t:tree", "CoalescentConstant.t:tree", "PopSizePrior.t:tree", "PopSizeScaler.t:tree")
    additions = {
        "state": f"""<parameter id="sizes" name="stateNode" lower="0" dimension="{SKYLINE_GROUP_COUNT}">30</parameter>
            <stateNode id="groups" spec="parameter.IntegerParameter" dimension="{SKYLINE_GROUP_COUNT}">1</stateNode>""",
        "prior": """<distribution spec="BayesianSkyline" groupSizes="@groups" popSizes="@sizes">
            <treeIntervals spec="beast.base.evolution.tree.TreeIntervals" tree="@Tree.t:tree"/></distribution>
            <distribution spec="beast.base.inference.distribution.MarkovChainDistribution" jeffreys="true"
            parameter="@sizes"/>""",
        "mcmc": """<operator spec="ScaleOperator" parameter="@sizes" scaleFactor="0.75" weight="15"/>
            <operator spec="DeltaExchangeOperator" intparameter="@groups" integer="true" weight="6"/>""",
        "tracelog": '<log idref="sizes"/><log idref="groups"/>',
    }
    for parent_id, text in additions.items():
        _append_children(root, parent_id, text)


def _make_beast2_xml(root: ElementTree.Element, case: str, step_count: int) -> str:
    if case != "strict":
        {"relaxed": _use_relaxed_clock, "skyline": _use_skyline}[case](root)
    _remove_elements(root, "screenlog")
    root.find("run").set("chainLength", str(step_count))
    root.find(".//state").set("storeEvery", "-1")
    root.find(".//*[@id='tracelog']").attrib.update(fileName="trace.log", logEvery=str(_LOG_INTERVAL))
    root.find(".//*[@id='treelog.t:tree']").attrib.update(fileName="trace.trees", logEvery=str(_TREE_INTERVAL))
    return ElementTree.tostring(root, encoding="unicode")


def _format_beast1_partition(position: int, first_site: int) -> str:
    return f"""
    <patterns id="sites{position}" from="{first_site}" every="3" strip="false"><alignment idref="data"/></patterns>
    <HKYModel id="hky{position}">
      <frequencies><frequencyModel dataType="nucleotide"><patterns idref="sites{position}"/>
        <frequencies><parameter dimension="4"/></frequencies></frequencyModel></frequencies>
      <kappa><parameter id="kappa.{position}" value="2" lower="0"/></kappa></HKYModel>
    <siteModel id="model{position}"><substitutionModel><HKYModel idref="hky{position}"/></substitutionModel>
      <relativeRate><parameter id="mutationRate.{position}" value="1" lower="0"/></relativeRate></siteModel>
    <treeDataLikelihood id="likelihood{position}" useAmbiguities="false">
      <partition><patterns idref="sites{position}"/><siteModel idref="model{position}"/></partition>
      <treeModel idref="tree"/><strictClockBranchRates idref="clock"/></treeDataLikelihood>"""


def _make_beast1_skygrid_xml(root: ElementTree.Element, step_count: int) -> str:
    """Return BEAST 1 input for the data of the BEAST 2 document `root`, since BEAST 2 has no skygrid.

    BEAST 1's prior is flat in the overall level of the log population sizes, which is 1/x on the first size.
    """
    dates = dict(pair.strip().split("=") for pair in root.find(".//trait").get("value").split(","))
    taxa = "".join(
        f'<taxon id="{name}"><date value="{date}" direction="forwards"/></taxon>' for name, date in dates.items()
    )
    rows = "\n".join(
        f'<sequence><taxon idref="{row.get("taxon")}"/>{row.get("value")}</sequence>' for row in root.iter("sequence")
    )

    def repeat_for_positions(text: str) -> str:
        """Repeat `text` for each codon position, with the position in place of "#"."""
        return "".join(text.replace("#", str(position)) for position in CODON_POSITIONS)

    def format_scale_operator(name: str, weight: int) -> str:
        return f'<scaleOperator scaleFactor="0.75" weight="{weight}"><parameter idref="{name}"/></scaleOperator>'

    tree, kappas, rates = (
        '<treeModel idref="tree"/>',
        repeat_for_positions('<parameter idref="kappa.#"/>'),
        '<parameter idref="rates"/>',
    )
    return f"""<beast>
    <taxa id="taxa">{taxa}</taxa>
    <alignment id="data" dataType="nucleotide">{rows}</alignment>
    <constantSize id="start" units="years"><populationSize><parameter value="30"/></populationSize></constantSize>
    <coalescentSimulator id="first"><taxa idref="taxa"/><constantSize idref="start"/></coalescentSimulator>
    <treeModel id="tree"><coalescentTree idref="first"/><rootHeight><parameter id="height"/></rootHeight>
      <nodeHeights internalNodes="true"><parameter id="inner"/></nodeHeights>
      <nodeHeights internalNodes="true" rootNode="true"><parameter id="ages"/></nodeHeights></treeModel>
    <gmrfSkyGridLikelihood id="skygrid">
      <populationSizes><parameter id="sizes" dimension="{SKYGRID_CELL_COUNT}" value="3"/></populationSizes>
      <precisionParameter><parameter id="skygrid_precision" value="1" lower="0"/></precisionParameter>
      <numGridPoints><parameter value="{SKYGRID_CELL_COUNT - 1}"/></numGridPoints>
      <cutOff><parameter value="{SKYGRID_CUTOFF}"/></cutOff>
      <populationTree>{tree}</populationTree></gmrfSkyGridLikelihood>
    <strictClockBranchRates id="clock"><rate><parameter id="clockRate" value="0.002" lower="0"/></rate>
      </strictClockBranchRates>
    {"".join(_format_beast1_partition(*item) for item in CODON_POSITIONS.items())}
    <compoundParameter id="rates">
      {repeat_for_positions('<parameter idref="mutationRate.#"/>')}</compoundParameter>
    <operators id="operators">
      {repeat_for_positions(format_scale_operator("kappa.#", 1))}{format_scale_operator("clockRate", 3)}
      {format_scale_operator("height", 3)}{format_scale_operator("skygrid_precision", 1)}
      <deltaExchange delta="0.01" parameterWeights="209 210 210" weight="3">{rates}</deltaExchange>
      <upDownOperator scaleFactor="0.75" weight="3"><up><parameter idref="ages"/></up>
        <down><parameter idref="clockRate"/></down></upDownOperator>
      <subtreeSlide size="1" gaussian="true" weight="30">{tree}</subtreeSlide>
      <narrowExchange weight="30">{tree}</narrowExchange>
      <wideExchange weight="3">{tree}</wideExchange>
      <wilsonBalding weight="3">{tree}</wilsonBalding>
      <uniformOperator weight="30"><parameter idref="inner"/></uniformOperator>
      <gmrfGridBlockUpdateOperator scaleFactor="1" weight="2"><gmrfSkyrideLikelihood idref="skygrid"/>
        </gmrfGridBlockUpdateOperator></operators>
    <mcmc id="mcmc" chainLength="{step_count}" autoOptimize="true">
      <joint><prior>
        <logNormalPrior mu="1" sigma="1.25" offset="0">{kappas}</logNormalPrior>
        <logNormalPrior mu="-5" sigma="1.25" offset="0"><parameter idref="clockRate"/></logNormalPrior>
        <gammaPrior shape="0.5" scale="50" offset="0"><parameter idref="skygrid_precision"/></gammaPrior>
        <gmrfSkyGridLikelihood idref="skygrid"/></prior>
        <likelihood id="likelihood">
          {repeat_for_positions('<treeDataLikelihood idref="likelihood#"/>')}</likelihood></joint>
      <operators idref="operators"/>
      <log logEvery="{_LOG_INTERVAL}" fileName="trace.log"><likelihood idref="likelihood"/>{kappas}{rates}
        <parameter idref="height"/><parameter idref="clockRate"/><parameter idref="sizes"/>
        <parameter idref="skygrid_precision"/></log>
      <logTree logEvery="{_TREE_INTERVAL}" nexusFormat="true" fileName="trace.trees">{tree}</logTree></mcmc>
    </beast>"""


def run_beast(xml_file: Path, case: str, step_count: int, seed: int, directory: Path) -> float:
    """Run one chain of `step_count` steps on one thread with BEAGLE's vector kernels, and return its CPU seconds.

    `xml_file` is RSV2.beast2.xml, and `case` is strict, relaxed, skyline or skygrid.
    """
    root = ElementTree.parse(xml_file).getroot()
    uses_beast1 = case == "skygrid"
    xml = _make_beast1_skygrid_xml(root, step_count) if uses_beast1 else _make_beast2_xml(root, case, step_count)
    (directory / "input.xml").write_text(xml)
    program = _BEAST1_COMMAND if uses_beast1 else _BEAST2_COMMAND
    # Java's parallel garbage collector would add the CPU time of waiting threads to BEAST's.
    java = ["env", "JAVA_TOOL_OPTIONS=-XX:+UseSerialGC"]
    command = [*java, *program, "-beagle_SSE", "-overwrite", "-seed", seed, "input.xml"]
    cpu_seconds = measure_command(command, directory).cpu_seconds
    if not re.search(r"Using BEAGLE.*resource.*\n.*VECTOR_SSE", (directory / LOG_FILE).read_text()):
        raise SystemExit(f"BEAST did not use BEAGLE: see {directory / LOG_FILE}")
    # BEAST 1 reports success even when its chain has died.
    if len(read_trace(directory, case)["log_likelihood"]) <= step_count // _LOG_INTERVAL:
        raise SystemExit(f"BEAST stopped early: see {directory / LOG_FILE}")
    return cpu_seconds


def read_trace(directory: Path, case: str) -> dict[str, np.ndarray]:
    """Return the logged columns, under mcmcmc's names where it has them."""
    header, *rows = (line.split() for line in (directory / "trace.log").read_text().splitlines() if line[:1] != "#")
    trace = {}
    for name, values in zip(header, np.array(rows, float).T, strict=True):
        for pattern, replacement in _COLUMN_RENAMES.items():
            name = re.sub(pattern, replacement, name)
        trace[name] = np.exp(values) if case == "skygrid" and name.startswith("population_size") else values
    return trace


def read_trees(directory: Path) -> RunSamples:
    return read_logs([directory / "trace.trees"]).posterior.runs[0]
