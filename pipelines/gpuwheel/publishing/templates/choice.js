"use strict";
// Chooses the offer for a machine, in the same steps and words as installing/choice.py.
const data = JSON.parse(document.querySelector("#data").textContent);

const numbers = (version) => (version.match(/\d{1,9}/g) ?? []).map(Number);
const unique = (items) => [...new Set(items)];
const texts = (conditions, between) => conditions.map((condition) => condition.text).join(between);

function compare(left, right) {
  const at = left.findIndex((value, index) => index >= right.length || value !== right[index]);
  return at < 0 ? left.length - right.length : at < right.length ? left[at] - right[at] : 1;
}

function least(items, key) {
  return items.reduce((best, item) => (compare(key(item), key(best)) < 0 ? item : best));
}

function fails(condition, facts) {
  const value = facts[condition.fact];
  if (value === undefined) return false;
  if (condition.least) return compare(numbers(value), numbers(condition.least)) < 0;
  return !condition.among.includes(value);
}

function optionsOf(offers, facts, isNamed) {
  const here = offers.filter(({ systems }) => !systems.length || systems.includes(facts.system));
  return here.flatMap((offer) =>
    data.ways[offer.ways][facts.gpu ?? ""].map((way) => {
      const conditions = [...way.conditions, ...offer.conditions].map((at) => data.conditions[at]);
      const unmet = texts(conditions.filter((condition) => fails(condition, facts)), " and ");
      let obstacle = unmet && `needs ${unmet}`;
      if (offer.hasFailed) obstacle = "has failed its tests";
      else if (way.is_blocked || (way.rank >= data.onRequest && !isNamed)) obstacle = way.text;
      const unchecked = conditions.filter((condition) => facts[condition.fact] === undefined);
      const score = unchecked.reduce((sum, condition) => sum + condition.doubt, way.rank);
      return { offer, way, conditions, obstacle, unchecked, score };
    }),
  );
}

function obstacles(options, release) {
  const meant = options.filter((option) => option.way.rank < data.onRequest);
  const start = release ? `In ${release}, the` : "The";
  const blocked = (meant.length ? meant : options).filter((option) => option.obstacle);
  return unique(blocked.map(({ offer, obstacle }) => `${start} build for ${offer.title} ${obstacle}.`));
}

function why(best, options) {
  const { offer, way, unchecked } = best;
  const reasons = [`${offer.package} ${offer.release} for ${offer.title} ${way.text}.`];
  if (unchecked.length) reasons.push(`It needs: ${texts(unchecked, "; ")}.`);
  const isRival = (option) =>
    option.way.rank <= way.rank && (option.offer === offer || option.offer.title !== offer.title);
  reasons.push(...obstacles(options.filter(isRival)));
  const ideal = least(options.filter((option) => !option.obstacle), (option) => [option.way.rank]);
  const doubts = ideal.unchecked.filter((condition) => condition.doubt);
  if (ideal !== best && doubts.length) {
    reasons.push(`With ${texts(doubts, " and ")}, ${ideal.offer.title} would be the choice.`);
  }
  return reasons;
}

function newer(newest, options, system, isAsked) {
  const own = options.filter((option) => option.offer.release === newest);
  if (isAsked) return [`The newest release is ${newest}.`];
  if (!own.length) return [`The newer release ${newest} has no such wheel for ${system}.`];
  if (own.every((option) => option.obstacle)) {
    return [`The newer release ${newest} has no wheel that fits.`, ...obstacles(own, newest)];
  }
  const onGpu = own.filter((option) => option.way.rank < data.onCpu);
  return [`The newer release ${newest} has no wheel for your GPU.`, ...obstacles(onGpu, newest)];
}

function choose(offers, facts, release, label) {
  const [name, system, gpu] = [offers[0].package, facts.system, facts.gpu ?? ""];
  const refusal = (...reasons) => ({ tone: "bad", reasons });
  if (data.impossible[system]?.[gpu]) return refusal(data.impossible[system][gpu]);
  const asked = offers.filter(
    (offer) => (!release || offer.release === release) && (!label || offer.label === label),
  );
  const options = optionsOf(asked, facts, Boolean(label));
  if (!options.length) {
    const what = release ? `${name} ${release}` : name;
    return refusal(`There is no ${label ? "such " : ""}wheel of ${what} for ${system}.`);
  }
  const releases = unique(offers.map((offer) => offer.release));
  const age = (option) => releases.indexOf(option.offer.release);
  const beside = (one) => options.filter((option) => age(option) === age(one));
  const usable = options.filter((option) => !option.obstacle);
  if (!usable.length) {
    const newest = least(options, (option) => [+option.offer.isEarly, age(option)]);
    return refusal(`No wheel of ${name} fits this machine.`, ...obstacles(beside(newest)));
  }
  const isOnCpu = (option) => option.way.rank >= data.onCpu;
  const best = least(usable, (own) => [+own.offer.isEarly, +isOnCpu(own), age(own), own.score]);
  const reasons = why(best, beside(best));
  const newest = (offers.find((offer) => !offer.isEarly) ?? best.offer).release;
  const isOld = releases.indexOf(newest) < age(best);
  if (isOld) reasons.push(...newer(newest, options, system, Boolean(release)));
  const isGood = best.way.is_sure && !isOld && (!isOnCpu(best) || ["", "none"].includes(gpu));
  return { offer: best.offer, tone: isGood ? "good" : "doubt", reasons };
}
