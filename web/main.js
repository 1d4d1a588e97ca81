// Entry point: initializes each module and injects the callbacks that navigate between views.

import { initConnectionStatus } from "./header/connection.js";
import { initExportMenu } from "./header/exports.js";
import { initSaveFailureBanners } from "./header/save-failures.js";
import { initSound } from "./header/sound.js";
import { initUnreviewedCount } from "./header/unreviewed-count.js";
import { initAlerts } from "./live/alerts.js";
import { initDroneCards } from "./live/drone-cards.js";
import { initMap, showOnMap } from "./map/map.js";
import { initReviewView, reviewTower } from "./review/review.js";
import { initRouter } from "./shared/router.js";
import { pollState } from "./station/polling.js";
import { initAutosave } from "./station/reviews.js";
import { initTowersView } from "./towers/towers.js";

initAutosave();

initConnectionStatus();
initSaveFailureBanners();
initUnreviewedCount();
initSound();
initExportMenu();

initMap();
initDroneCards();
initAlerts();
initReviewView({ showOnMap });
initTowersView({ showOnMap, reviewTower });
initRouter();

pollState();
